"""Both pipelines on S3 with a REST catalog, near and with 30 ms added to each request."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import duckdb
from harness import WORKLOADS, Context, Measured, Report, measure
from servers.minio import S3, minio
from servers.proxy import Proxy, Request
from servers.rest import Rest, rest_server
from streams import AD_PIPELINE, AD_TABLE, ad_stream, check_rows

DELAY_S = 0.030
KINDS = ["S3 writes", "S3 reads", "S3 other", "Commits", "Catalog reads"]


@dataclass(frozen=True)
class Run:
    measured: Measured
    events: int
    checkpoints: int
    requests: Counter[str]
    metadata_location: str

    def row(self, name: str) -> list[object]:
        seconds = self.measured.seconds
        each = [self.requests[kind] / self.checkpoints for kind in KINDS]
        return [name, seconds, self.events / seconds / 1e6, round(self.measured.peak_mib), *each]


def kind_in_s3(request: Request) -> str:
    if request.method == "PUT" or "upload" in request.path:
        return "S3 writes"
    return "S3 reads" if "range" in request.headers else "S3 other"


def ingest(s3: S3, rest: Rest, pipeline: Path, table: str, data: Path, delay_s: float) -> Run:
    """Into a new bucket. The proxies are in the way with or without the delay."""
    with Proxy(s3.port, delay_s) as store, Proxy(rest.port, delay_s) as catalog:
        calve = ["calve", "--json", "--catalog", catalog.url, "--warehouse", f"{s3.new_bucket()}/lake"]
        env = s3.through(store.port).env() | {"DATA": str(data)}
        measured = measure([*calve, "ingest", pipeline, "--once"], env)
        requests = Counter(map(kind_in_s3, store.requests))
        requests.update("Commits" if r.method == "POST" else "Catalog reads" for r in catalog.requests)
        described = json.loads(measure([*calve, "describe", table], env).output)
    result = json.loads(measured.output)
    return Run(
        measured, result["rows_read"], len(result["checkpoints"]), requests, described["metadata_location"]
    )


def check_with_pyiceberg(s3: S3, run: Run, data: Path) -> None:
    from pyiceberg.table import StaticTable

    table = StaticTable.from_metadata(run.metadata_location, s3.properties())
    check_rows(duckdb.from_arrow(table.scan().to_arrow_batch_reader()), data)


def run(context: Context) -> Report:
    orders = context.workload("orders_cdc", slices=40, per_slice=context.scaled(100_000))
    workloads = {
        "Ads": (AD_PIPELINE, AD_TABLE, ad_stream(context)),
        "Orders": (WORKLOADS / "orders_cdc.yaml", "shop.orders", orders),
    }
    report = Report()
    with minio(context.scratch / "s3") as s3, rest_server(context.scratch / "rest", s3) as rest:
        for name, (pipeline, table, data) in workloads.items():
            # In this order, a server that is still warming up counts against the target.
            far, near = (ingest(s3, rest, pipeline, table, data, delay) for delay in (DELAY_S, 0))
            for each in (far, near):
                check_with_pyiceberg(s3, each, data)
            report.note(
                f"{name}: {near.events:,} events in {near.checkpoints} checkpoints. The servers share the "
                "cores. Requests are per checkpoint, with those of maintenance."
            )
            header = ["Added delay", "Seconds", "M events/s", "Peak MiB", *KINDS]
            report.table(header, [near.row("none"), far.row(f"{DELAY_S * 1000:.0f} ms")])
            report.at_least(
                f"{name}, share of the rate kept", near.measured.seconds / far.measured.seconds, 0.6
            )
    return report
