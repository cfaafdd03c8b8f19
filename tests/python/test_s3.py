"""Calve on MinIO, straight and through a proxy that breaks requests."""

import json
import math
import os
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import QUICK_RETRIES, Lake, s3_lake, static_table, tour
from servers.common import free_port
from servers.minio import SECRET_KEY
from servers.proxy import Fault, Proxy

pytestmark = pytest.mark.server

SMALL_PARTS = {"s3.multipart.part-size-bytes": 5 << 20}


@pytest.fixture
def proxy(s3):
    with Proxy(s3.port) as proxy:
        yield proxy


@pytest.fixture
def lake(s3, proxy):
    return s3_lake(s3).having(QUICK_RETRIES, AWS_ENDPOINT_URL=proxy.url)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """13 MB that do not compress, in 8 columns."""
    random = np.random.default_rng(0)
    rows = pa.table({f"c{i}": random.integers(-(2**63), 2**63 - 1, 200_000) for i in range(8)})
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    pq.write_table(rows, path)
    return path


def put(s3, location, content):
    with s3.filesystem().open_output_stream(location.removeprefix("s3://"), compression=None) as file:
        file.write(content)


def error(status, code):
    body = f"<Error><Code>{code}</Code><Message>Injected.</Message></Error>".encode()
    return Fault(lands=False, status=status, body=body)


def is_commit(request):
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def is_data(request):
    return "/data/" in request.path


def test_every_command_works_and_pyiceberg_reads_the_result(s3, tmp_path):
    lake = s3_lake(s3)
    expected = tour(lake, tmp_path)
    table = static_table(lake, s3, "db.t")
    assert sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist()) == expected
    assert table.scan(row_filter="tag = '1+1'").to_arrow().num_rows == sum(r[1] == "1+1" for r in expected)
    assert lake.run("scan", f"{lake.location}/db/t".replace("s3:", "s3a:"), "--count") == f"{len(expected)}\n"

    orphan = f"{lake.location}/db/t/data/tag=a+b/stray é&'.parquet"
    put(s3, orphan, b"x")
    put(s3, f"{lake.location}/db/t_backup/kept", b"x")
    assert lake.json("orphans", "db.t", "--older-than=now", "--delete")["files"] == [orphan]
    lake.run("drop", "db.t", "--purge")
    assert s3.files(lake.location) == {f"{lake.location}/db/t_backup/kept"}


def test_sqlite_catalog_with_the_object_store_layout(s3, tmp_path):
    lake = s3_lake(s3, f"sqlite:///{tmp_path}/catalog.db")
    layout = "--property=write.object-storage.enabled=true"
    lake.run("create", "db.t", "--schema=id bigint", "--partition-by=id", layout)
    lake.append("db.t", 1, 2, 3)
    paths = lake.json("inspect", "db.t", "files")["files"]
    hashes = {file["file_path"].split("/data/")[1].split("/id=")[0] for file in paths}
    assert len(hashes) > 1 and all(set(folders) <= set("01/") for folders in hashes)
    assert sorted(static_table(lake, s3, "db.t").scan().to_arrow()["id"].to_pylist()) == [1, 2, 3]


def test_inputs_and_outputs_on_s3(s3, lake, large):
    lines = "".join(f"{i},{'x' * 40}\n" for i in range(100_000))
    put(s3, f"{lake.location}/in/day=1/a.csv", f"id,text\n{lines}".encode())
    put(s3, f"{lake.location}/in/day=2/b.csv", b"id,text\n100000,y\n")
    put(s3, f"{lake.location}/in/day=2/empty.csv", b"")
    lake.run("write", "db.t", f"{lake.location}/in/*/*.csv")
    assert lake.ids("db.t") == list(range(100_001))
    out = f"{lake.location}/out/rows.parquet"
    lake.run("scan", "db.t", "--where", "day = 1", "-o", out)
    assert pq.read_table(out.removeprefix("s3://"), filesystem=s3.filesystem()).num_rows == 100_000
    assert "found no file" in lake.run("write", "db.t", f"{lake.location}/in/missing.csv", code=2)


def test_a_pipeline_watches_archives_and_rejects_on_s3(s3, lake, tmp_path):
    pipeline = tmp_path / "pipeline.yaml"
    source = {"path": f"{lake.location}/inbox", "archive": f"{lake.location}/done", "format": "json"}
    rejected = {"dead-letter": {"folder": f"{lake.location}/rejected"}}
    settings = {"name": "p", "table": "db.t", "create": {"schema": "id bigint"}, "key": ["id"]}
    pipeline.write_text(json.dumps(settings | {"source": source, "on-error": rejected}))
    with lake.start("ingest", pipeline) as process:
        try:
            for number, content in enumerate([b'{"id": 1}\n{"id": "bad"}\n', b'{"id": 1}\n{"id": 2}\n']):
                put(s3, f"{lake.location}/inbox/{number}.jsonl", content)
                while s3.files(f"{lake.location}/inbox"):
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.1)
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0
    assert lake.ids("db.t") == [1, 2]
    assert len(s3.files(f"{lake.location}/done")) == 2
    assert len(s3.files(f"{lake.location}/rejected")) == 1


@pytest.mark.parametrize("format", ["parquet", "orc", "avro"])
def test_a_large_file_goes_in_parts_and_comes_back_in_few_requests(lake, proxy, large, format):
    lake.having(SMALL_PARTS).run(
        "write", "db.t", large, f"--property=write.format.default={format}", "--threads=1"
    )
    assert sum("partNumber=" in request.path for request in proxy.requests) == 3
    proxy.reset()
    assert lake.scan("db.t").equals(pq.read_table(large))
    assert sum(map(is_data, proxy.requests)) <= (14 if format == "avro" else 7)
    if format == "avro":
        return
    proxy.reset()
    assert lake.scan("db.t", "--select=c2,c3").equals(pq.read_table(large, columns=["c2", "c3"]))
    ranges = [r.headers["range"].removeprefix("bytes=").split("-") for r in proxy.requests if is_data(r)]
    assert len(ranges) <= 3 and sum(int(end) - int(begin or 0) for begin, end in ranges) < 4_500_000


def test_a_failed_upload_is_aborted_and_nothing_is_committed(s3, lake, proxy, large):
    lake.run("create", "db.t", "--like", large)
    before = s3.files(lake.location)
    proxy.inject(error(403, "AccessDenied"), lambda request: "partNumber=3" in request.path)
    assert "AccessDenied" in lake.having(SMALL_PARTS).run("write", "db.t", large, "--threads=1", code=1)
    assert [r.status for r in proxy.requests if r.method == "DELETE" and "uploadId=" in r.path] == [204]
    assert s3.files(lake.location) == before


@pytest.mark.parametrize("victim", [".parquet", "-m0.avro", "/snap-"])
def test_no_commit_names_a_file_whose_upload_failed(s3, lake, proxy, victim):
    lake.append("db.t", 1)
    before = s3.files(lake.location)
    late_refusal = replace(error(403, "AccessDenied"), before_s=0.3)
    proxy.inject(late_refusal, lambda request: request.method == "PUT" and victim in request.path)
    assert "AccessDenied" in lake.append("db.t", 2, code=1)
    assert s3.files(lake.location) == before


FAULTS = {
    "reply dropped": Fault(drop=True),
    "request dropped": Fault(lands=False, drop=True),
    "reply cut": Fault(cut=True),
    "429": error(429, "TooManyRequests"),
    "500 after landing": replace(error(500, "InternalError"), lands=True),
    "503": error(503, "SlowDown"),
}


@pytest.mark.parametrize(
    "fault", [pytest.param(f, marks=[pytest.mark.deep] * (f in ("request dropped", "429"))) for f in FAULTS]
)
def test_the_first_try_of_every_request_fails(s3, lake, proxy, large, fault):
    seen = set()

    def is_first_try(request):
        key = request.method, request.path, request.headers.get("range"), request.headers.get("if-none-match")
        seen.symmetric_difference_update([key])
        return key in seen

    rule = proxy.inject(FAULTS[fault], is_first_try, times=math.inf)
    lake.having(SMALL_PARTS).run("write", "db.t", large, "--threads=1")
    lake.run("write", "db.t", "-", stdin='{"c0": 7}')
    lake.run("delete", "db.t", "--where", "c1 is null")
    lake.run("expire", "db.t", "--older-than=now", "--retain-last=1")
    assert lake.scan("db.t").equals(pq.read_table(large))
    assert rule.hits > 20
    proxy.reset()
    assert static_table(lake, s3, "db.t").scan().to_arrow().num_rows == 200_000
    assert lake.json("orphans", "db.t", "--older-than=now")["files"] == []


@pytest.mark.parametrize("delay", ["after_s", pytest.param("before_s", marks=pytest.mark.deep)])
def test_a_commit_that_outlasts_the_timeout_counts_once(lake, proxy, delay):
    lake.append("db.t", 1)
    proxy.reset()
    proxy.inject(Fault(**{delay: 9}), is_commit)  # curl judges a stall by the last five seconds.
    lake.having({"s3.request-timeout": 1}).append("db.t", 2)
    while not all(request.ended for request in proxy.requests):
        time.sleep(0.1)
    assert sorted(request.status for request in proxy.requests if is_commit(request)) == [200, 412]
    assert lake.ids("db.t") == [1, 2]


@pytest.mark.parametrize("lands", [True, False])
def test_an_outage_that_begins_with_the_commit_deletes_nothing(lake, proxy, lands):
    lake.run("create", "db.t", "--schema=id bigint", "--property=commit.status-check.num-retries=0")
    commit = proxy.inject(Fault(lands=lands, drop=True), is_commit)
    proxy.inject(
        error(503, "ServiceUnavailable"),
        lambda r: commit.hits and r.method != "DELETE" and "delete" not in r.path,
        math.inf,
    )
    assert "not known whether" in lake.having({"s3.retry.num-retries": 2}).append("db.t", 1, code=4)
    proxy.reset()
    assert lake.ids("db.t") == ([1] if lands else [])
    assert len(lake.json("orphans", "db.t", "--older-than=now")["files"]) == (0 if lands else 3)


@pytest.mark.parametrize("prunes", [False, pytest.param(True, marks=pytest.mark.deep)])
def test_eight_racing_writers_on_a_hadoop_catalog_lose_no_commit(s3, prunes):
    lake = s3_lake(s3)
    pruning = ["write.metadata.delete-after-commit.enabled=true", "write.metadata.previous-versions-max=2"]
    lake.run("create", "db.t", "--schema=id bigint", *(f"--property={p}" for p in pruning if prunes))
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(lambda i: lake.append("db.t", i), range(40)))
    table = static_table(lake, s3, "db.t")
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(40))
    assert len(table.snapshots()) == 40


def test_a_store_that_ignores_conditions_is_refused_for_a_hadoop_catalog(s3, lake, proxy):
    overwrites = Fault(lands=False, status=200, headers={"ETag": '"1"'})
    proxy.inject(overwrites, lambda request: "if-none-match" in request.headers, math.inf)
    assert "ignores If-None-Match" in lake.append("db.t", 1, code=2)
    assert s3.files(lake.location) == set()


def test_listing_is_paged_and_removal_is_batched(s3, lake, proxy):
    lake.run("create", "db.t", "--schema=id bigint", "--partition-by=id")
    lake.append("db.t", *range(1050))
    proxy.reset()
    assert lake.json("orphans", "db.t", "--older-than=now")["files"] == []
    assert sum("continuation-token" in request.path for request in proxy.requests) == 1
    lake.run("drop", "db.t", "--purge")
    assert s3.files(lake.location) == set()
    assert sum(r.method in ("POST", "DELETE") for r in proxy.requests) < 10


def test_small_files_are_read_side_by_side(lake, proxy):
    lake.run("create", "db.t", "--schema=id bigint", "--partition-by=id")
    lake.append("db.t", *range(12))
    proxy.reset()
    proxy.inject(Fault(after_s=1), is_data, math.inf)
    assert lake.scan("db.t", "--threads=1").num_rows == 12
    reads = [request for request in proxy.requests if is_data(request)]
    assert len(reads) == 12
    assert max(sum(other.began <= read.began < other.ended for other in reads) for read in reads) > 4


def test_properties_become_headers(lake, proxy):
    properties = {"s3.write.tags.team": "a b", "s3.write.storage-class": "REDUCED_REDUNDANCY"}
    lake.having(properties | {"s3.checksum-enabled": "true"}).append("db.t", 1)
    (upload,) = (r for r in proxy.requests if r.method == "PUT" and is_data(r))
    assert unquote(upload.headers["x-amz-tagging"]) == "team=a b" and "content-md5" in upload.headers
    assert upload.headers["x-amz-storage-class"] == "REDUCED_REDUNDANCY"
    # This MinIO has no key service, so its refusal shows that it was asked to encrypt.
    assert "KMS" in lake.having({"s3.sse.type": "kms", "s3.sse.key": "k"}).append("db.t", 2, code=1)
    assert "'s3.sse.type' must be" in lake.having({"s3.sse.type": "rot13"}).append("db.t", 2, code=2)


def test_each_source_of_credentials(s3, lake, proxy, tmp_path):
    lake.append("db.t", 1)
    keyless = replace(lake, env={k: v for k, v in lake.env.items() if "KEY" not in k})
    assert "there are no AWS credentials" in keyless.run("list", code=1)
    assert keyless.having(s3.properties()).ids("db.t") == [1]
    file = tmp_path / "credentials"
    file.write_text(f"[lake]\naws_access_key_id = testkey\naws_secret_access_key = {SECRET_KEY}\n")
    with_file = keyless.having(AWS_SHARED_CREDENTIALS_FILE=str(file))
    assert with_file.having(AWS_PROFILE="lake").ids("db.t") == [1]
    assert with_file.having({"s3.profile-name": "lake"}).ids("db.t") == [1]
    proxy.reset()
    assert lake.having({"s3.role-arn": "arn:aws:iam::123456789012:role/writer"}).ids("db.t") == [1]
    assert all("x-amz-security-token" in request.headers for request in proxy.requests[1:])


def test_a_bucket_in_another_region_is_followed(lake, proxy):
    lake.append("db.t", 1)
    moved = replace(error(301, "PermanentRedirect"), headers={"x-amz-bucket-region": "us-east-1"})
    rule = proxy.inject(moved, lambda request: "/eu-west-1/" in request.headers["authorization"], math.inf)
    assert lake.having(AWS_REGION="eu-west-1").ids("db.t") == [1]
    assert rule.hits == 1


def test_wrong_settings_give_one_clear_line_soon(s3, lake, proxy):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cases = [
            (
                lake.having(AWS_SECRET_ACCESS_KEY="hunter2"),
                1,
                "SignatureDoesNotMatch); check the AWS credentials",
            ),
            (lake.having(AWS_ACCESS_KEY_ID="hunter2"), 1, "InvalidAccessKeyId); check the AWS credentials"),
            (lake.having(AWS_SESSION_TOKEN="hunter2"), 1, "check the AWS credentials"),
            (lake.having({"s3.secret-access-key": "hunter2"}), 2, "go together"),
            (replace(lake, location="s3://no-such-bucket"), 1, "there is no such bucket"),
            (replace(lake, location="s3://key:hunter2@bucket/x"), 2, "s3://BUCKET/PATH"),
            (lake.having(AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}"), 1, "check s3.endpoint"),
            (lake.having(AWS_ENDPOINT_URL=f"http://me:hunter2@127.0.0.1:{s3.port}"), 2, "with no user"),
            (lake.having(AWS_ENDPOINT_URL=f"https://127.0.0.1:{s3.port}"), 1, "check s3.endpoint"),
            (
                lake.having(
                    {"s3.request-timeout": 2}, AWS_ENDPOINT_URL=f"http://127.0.0.1:{silent.getsockname()[1]}"
                ),
                1,
                "check s3.endpoint",
            ),
        ]
        for wrong, code, words in cases:
            message = wrong.append("db.t", 1, code=code)
            assert words in message and message.count("\n") == 1, message
            assert "hunter2" not in message and SECRET_KEY not in message
    proxy.inject(
        Fault(lands=False, status=200, body=b"<html><p>Welcome</p></html>"), lambda _: True, math.inf
    )
    assert "not how an S3 server answers" in lake.run("list", code=1)


def test_a_local_command_sends_nothing(lake, proxy, tmp_path):
    local = Lake(str(tmp_path), env=lake.env, properties={"s3.sse.type": "never looked at"})
    local.append("db.t", 1)
    assert local.ids("db.t") == [1] and proxy.requests == []
    assert os.path.exists(tmp_path / "db/t/metadata/v1.metadata.json")


def test_the_certificate_is_verified(s3, lake, large, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    kind = [
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=s3",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        ["openssl", "req", *kind, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Proxy(s3.port, tls=context) as secure:
        lake = lake.having(AWS_ENDPOINT_URL=secure.url)
        message = lake.run("list", code=1)
        assert "certificate" in message and "AWS_CA_BUNDLE" in message and message.count("\n") == 1
        assert secure.requests == []
        trusting = lake.having(AWS_CA_BUNDLE=str(certificate))
        trusting.run("write", "db.t", large, "--threads=1")
        assert trusting.scan("db.t").equals(pq.read_table(large))
