"""Both workloads on S3 with a REST catalog, straight and with requests that fail."""

import math
import random
from dataclasses import replace

import pytest
from harness import WORKLOADS, Context
from lakes import QUICK_RETRIES, s3_lake, static_table, tour
from servers.proxy import Fault, Proxy
from workloads.check_table import differences

pytestmark = pytest.mark.server

WORKLOAD = {
    "adstream": ("ads.events", {"hours": 5, "per_hour": 3000}),
    "orders_cdc": ("shop.orders", {"slices": 15, "per_slice": 1500}),
}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return Context(tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("scratch"))


def ingest(lake, context, name, *flags):
    """Runs the workload, and gives its table's name and the rows expected."""
    table, size = WORKLOAD[name]
    data = context.workload(name, **size)
    lake.having(DATA=str(data)).run("ingest", WORKLOADS / f"{name}.yaml", "--once", *flags)
    return table, data / "expected.parquet"


def assert_exact(lake, s3, table, expected):
    found = differences(static_table(lake, s3, table), expected)
    assert found["rows"] > 0 and (found["missing"], found["unexpected"]) == (0, 0)


def test_every_command_works(s3, rest, tmp_path):
    tour(s3_lake(s3, rest.url), tmp_path)


@pytest.mark.parametrize("name", WORKLOAD)
def test_exact_with_few_requests(s3, rest, context, name):
    lake = s3_lake(s3, rest.url)
    with Proxy(s3.port) as store:
        table, expected = ingest(lake.having(AWS_ENDPOINT_URL=store.url), context, name)
    assert_exact(lake, s3, table, expected)
    assert lake.json("orphans", table, "--older-than=now")["files"] == []
    # What it wrote itself, it does not read back.
    assert [request.path for request in store.requests if "range" in request.headers] == []


@pytest.mark.parametrize("name", WORKLOAD)
def test_exact_while_a_fifth_of_the_requests_to_s3_fail(s3, rest, context, name):
    lake = s3_lake(s3, rest.url)
    dice = random.Random(0)
    faults = [
        Fault(drop=True),
        Fault(status=500),
        Fault(lands=False, status=429),
        Fault(lands=False, status=503),
    ]
    with Proxy(s3.port) as store:
        rules = [store.inject(fault, lambda _: dice.random() < 0.055, math.inf) for fault in faults]
        flaky = lake.having(QUICK_RETRIES, AWS_ENDPOINT_URL=store.url)
        expiring = ["history.expire.max-snapshot-age-ms=1", "history.expire.min-snapshots-to-keep=1"]
        flags = ["--set=create.format-version=3", *(f"--set=create.properties.{p}" for p in expiring)]
        table, expected = ingest(flaky, context, name, *flags)
    assert sum(rule.hits for rule in rules) > 5
    assert_exact(lake, s3, table, expected)


def test_a_rival_between_two_checkpoints_is_met_though_the_table_is_not_loaded(s3, rest, context):
    lake = s3_lake(s3, rest.url)
    commits = []

    def rival_goes_first(request):
        commits.extend([request] if b"add-snapshot" in request.body else [])
        if len(commits) == 6 and commits[-1] is request:
            lake.run("compact", "shop.orders", "--rewrite-all")

    with Proxy(rest.port) as catalog:
        catalog.inject(Fault(), rival_goes_first)
        table, expected = ingest(
            replace(lake, catalog=catalog.url), context, "orders_cdc", "--set=maintenance=off"
        )
    assert [request.status for request in commits[4:7]] == [200, 409, 200]
    assert_exact(lake, s3, table, expected)
