"""The update-heavy Debezium stream, with each way of removing old rows."""

from harness import WORKLOADS, Context, Report
from streams import RUN_COLUMNS, check_with_pyiceberg, ingest

VARIANTS = {
    "Version 2, position deletes": [],
    "Version 3, deletion vectors": ["create.format-version=3"],
    "Version 1, copy-on-write": ["create.format-version=1", "write-mode=copy-on-write"],
}


def run(context: Context) -> Report:
    data = context.workload("orders_cdc", slices=40, per_slice=context.scaled(100_000))
    runs = {
        name: ingest(context, WORKLOADS / "orders_cdc.yaml", data, *settings)
        for name, settings in VARIANTS.items()
    }
    for ingested in runs.values():
        check_with_pyiceberg(ingested.warehouse, "shop.orders", data)
    report = Report()
    result = next(iter(runs.values())).result
    report.note(f"{result['rows_read']:,} changes in {len(result['checkpoints'])} checkpoints.")
    report.table(RUN_COLUMNS, [ingested.row(name) for name, ingested in runs.items()])
    report.at_most("Peak memory, MiB", max(ingested.measured.peak_mib for ingested in runs.values()), 1024)
    return report
