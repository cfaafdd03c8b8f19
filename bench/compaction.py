"""Compacts 2,000 small files with deletes, beside Spark's `rewrite_data_files` in a warm JVM."""

import time
from pathlib import Path
from typing import Any

from engines import Warehouse, start_spark
from harness import Context, Report, measure
from load_peers import TABLE
from loaders import check_order, fingerprint, live_files

RUNS = 2
PARTITIONS = 20
COMMITS = 100
DELETED = "user_id % 50 = 0"
SORT_BY = "user_id"
PROPERTIES = {
    "write.delete.mode": "merge-on-read",
    "write.parquet.compression-codec": "zstd",
    "write.parquet.compression-level": "1",
}


def fill(warehouse: Warehouse, source: Path, scratch: Path) -> tuple[int, int]:
    """Each commit adds a file to each partition. Gives the fingerprint of the rows that are not deleted."""
    import duckdb
    import pyarrow.parquet

    piece = scratch / "piece.parquet"
    file = pyarrow.parquet.ParquetFile(source)
    options = [f"--property={key}={value}" for key, value in PROPERTIES.items()]
    warehouse.run(
        "create", TABLE, "--like", source, f"--partition-by=bucket({PARTITIONS}, request_id)", *options
    )
    for batch in file.iter_batches(-(-file.metadata.num_rows // COMMITS)):
        pyarrow.parquet.write_table(pyarrow.table(batch), piece, compression="none")
        warehouse.run("write", TABLE, piece)
    warehouse.run("delete", TABLE, "--where", DELETED)
    duckdb.read_parquet(str(source)).filter(f"({DELETED}) IS NOT TRUE").write_parquet(str(piece))
    return fingerprint([str(piece)])


class Bench:
    def __init__(self, context: Context) -> None:
        source = context.workload("adstream", hours=24, per_hour=context.scaled(400_000)) / "expected.parquet"
        self.warehouse = context.warehouse()
        self.expected = fill(self.warehouse, source, context.scratch)
        self.start = self.warehouse.pyiceberg(TABLE).current_snapshot()

    def check_and_undo(self, strategy: str) -> None:
        table = self.warehouse.pyiceberg(TABLE)
        files = live_files(self.warehouse)
        if len(files) != PARTITIONS or fingerprint(files) != self.expected:
            raise AssertionError(f"the {len(files)} compacted files do not hold the table's live rows")
        if strategy == "sort":
            check_order(files, SORT_BY)
        table.manage_snapshots().rollback_to_snapshot(self.start.snapshot_id).commit()

    def calve(self, strategy: str) -> tuple[float, float]:
        order = ["--sort-by", SORT_BY] if strategy == "sort" else []
        process = measure(self.warehouse.command("compact", TABLE, "--strategy", strategy, *order))
        self.check_and_undo(strategy)
        return process.seconds, process.peak_mib

    def spark(self, session: Any, strategy: str) -> float:
        order = f", sort_order => '{SORT_BY}'" if strategy == "sort" else ""
        start = time.perf_counter()
        session.sql(
            f"CALL system.rewrite_data_files(table => '{TABLE}', strategy => '{strategy}'{order})"
        ).collect()
        seconds = time.perf_counter() - start
        self.check_and_undo(strategy)
        return seconds


def run(context: Context) -> Report:
    report = Report()
    bench = Bench(context)
    strategies = ["binpack", "sort"]
    calve = {strategy: min(bench.calve(strategy) for _ in range(RUNS)) for strategy in strategies}
    jvm = start_spark(context.scratch, "4g")
    try:
        session = bench.warehouse.attach(jvm)
        spark = {
            strategy: min(bench.spark(session, strategy) for _ in range(RUNS)) for strategy in strategies
        }
    finally:
        jvm.stop()

    summary = bench.start.summary
    report.note(
        f"{summary['total-data-files']} data files and {summary['total-delete-files']} position delete files"
        f" in {PARTITIONS} partitions, {bench.expected[0]:,} live rows, zstd level 1. Best of {RUNS}, so that"
        " Spark is warm; Calve's time is the whole process, with fsync."
    )
    rows = [[name, calve[name][0], round(calve[name][1]), spark[name]] for name in strategies]
    report.table(["Strategy", "Calve, seconds", "Calve, peak MiB", "Spark, seconds"], rows)
    for name in strategies:
        report.at_least(f"times as fast as Spark, {name}", spark[name] / calve[name][0], 9)
    return report
