"""Loads the ad table by hour beside PyIceberg, DuckDB and Polars, then loads that do not fit in memory."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engines import Argument, Warehouse
from harness import Context, Measured, Report, measure

RUNS = 3
TABLE = "db.ads"
ZSTD_LEVEL = 1


def load_pyiceberg(source: str, out: Path) -> Callable[[], object]:
    import pyarrow.parquet
    from pyiceberg.transforms import HourTransform

    catalog = Warehouse(out).pyiceberg_catalog()
    catalog.create_namespace("db")
    properties = {"write.parquet.compression-level": str(ZSTD_LEVEL)}
    table = catalog.create_table(TABLE, pyarrow.parquet.read_schema(source), properties=properties)
    table.update_spec().add_field("request_time", HourTransform()).commit()
    return lambda: table.append(pyarrow.parquet.read_table(source))


def load_duckdb(source: str, out: Path) -> Callable[[], object]:
    import duckdb

    db = duckdb.connect(config={"preserve_insertion_order": False})
    query = (
        "COPY (SELECT *, epoch_us(request_time) // 3600000000 AS hour FROM read_parquet($source))"
        f" TO $out (FORMAT parquet, PARTITION_BY hour, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL})"
    )
    return lambda: db.execute(query, {"source": source, "out": str(out)})


def load_polars(source: str, out: Path) -> Callable[[], object]:
    import polars

    hour = polars.col("request_time").dt.epoch("s") // 3600
    target = polars.PartitionBy(out, key={"hour": hour}, include_key=False)
    rows = polars.scan_parquet(source)
    return lambda: rows.sink_parquet(target, compression="zstd", compression_level=ZSTD_LEVEL, mkdir=True)


# Each gives the load, ready to run: imports and set-up are not timed. Beside it is the target ratio.
PEERS = {"PyIceberg": (load_pyiceberg, 1.7), "DuckDB": (load_duckdb, 1.4), "Polars": (load_polars, 1.1)}


@dataclass(frozen=True)
class Load:
    seconds: float
    process: Measured
    files: int
    megabytes: float


def fingerprint(files: list[str]) -> tuple[int, int]:
    """The number of rows, and a sum over all of their values, by DuckDB."""
    import duckdb

    query = "SELECT count(*), sum(hash(t)) FROM read_parquet(?, hive_partitioning = false) t"
    rows, total = duckdb.execute(query, [files]).fetchall()[0]
    return rows, total


def live_files(warehouse: Warehouse, table: str = TABLE) -> list[str]:
    """As PyIceberg finds them."""
    return [
        task.file.file_path.removeprefix("file://") for task in warehouse.pyiceberg(table).scan().plan_files()
    ]


def check_order(files: list[str], column: str) -> None:
    import duckdb

    query = f"""SELECT count(*) FROM (
        SELECT {column} < lag({column}) OVER (PARTITION BY filename ORDER BY file_row_number) AS falls
        FROM read_parquet(?, filename = true, file_row_number = true, hive_partitioning = false))
        WHERE falls"""
    if duckdb.execute(query, [files]).fetchall() != [(0,)]:
        raise AssertionError(f"the files are not sorted by {column}")


class Loader:
    def __init__(self, context: Context) -> None:
        self.context = context
        folder = context.workload("adstream", hours=24, per_hour=context.scaled(400_000))
        self.source = str(folder / "expected.parquet")
        self.expected = fingerprint([self.source])

    def checked(self, seconds: float, process: Measured, files: list[str], folder: Path) -> Load:
        if fingerprint(files) != self.expected:
            raise AssertionError(f"the rows under {folder} differ from the input's")
        load = Load(seconds, process, len(files), sum(Path(file).stat().st_size for file in files) / 1e6)
        shutil.rmtree(folder)
        return load

    def calve(self, *options: Argument, sorted_by: str = "") -> Load:
        warehouse = self.context.warehouse()
        order = ["--sort-by", sorted_by] if sorted_by else []
        process = measure(warehouse.command("write", TABLE, self.source, *options, *order))
        files = live_files(warehouse)
        if sorted_by:
            check_order(files, sorted_by)
        return self.checked(process.seconds, process, files, warehouse.path)

    def peer(self, name: str) -> Load:
        out = self.context.warehouse().path
        process = measure([sys.executable, __file__, name, self.source, out])
        files = [str(file) for file in out.rglob("*.parquet")]
        return self.checked(json.loads(process.output), process, files, out)


def show(report: Report, first_column: str, loads: dict[str, Load]) -> None:
    rows = [
        [name, load.seconds, round(load.process.peak_mib), load.files, round(load.megabytes)]
        for name, load in loads.items()
    ]
    report.table([first_column, "Seconds", "Peak MiB", "Files", "MB written"], rows)


def beside_peers(loader: Loader, report: Report) -> None:
    runs: dict[str, list[Load]] = {name: [] for name in ["Calve", *PEERS]}
    for _ in range(RUNS):
        runs["Calve"].append(loader.calve("--partition-by", "hours(request_time)"))
        for name in PEERS:
            runs[name].append(loader.peer(name))
    best = {name: min(loads, key=lambda load: load.seconds) for name, loads in runs.items()}
    report.note(
        f"{loader.expected[0]:,} rows from Parquet, by hour, zstd level {ZSTD_LEVEL}; best of {RUNS}."
        " Calve's time is the whole process, with fsync and the commit; the peers' leaves out start-up and"
        " has no fsync. DuckDB and Polars write plain Parquet."
    )
    show(report, "Engine", best)
    for name, (_, target) in PEERS.items():
        report.at_least(f"times as fast as {name}", best[name].seconds / best["Calve"].seconds, target)
    report.at_most("peak MiB", max(load.process.peak_mib for load in runs["Calve"]), 512)
    report.at_most(
        "bytes written, as a share of PyIceberg's", best["Calve"].megabytes / best["PyIceberg"].megabytes, 1
    )


def beyond_memory(loader: Loader, report: Report) -> None:
    limit_mib, partitions = 256, 10_000
    limit = ["--memory", f"{limit_mib}MiB"]
    scattered = loader.calve(*limit, "--partition-by", f"bucket({partitions}, request_id)")
    ordered = loader.calve(*limit, sorted_by="request_id")
    report.note(f"The same rows with `--memory {limit_mib}MiB`.")
    loads = {f"{partitions:,} partitions in random order": scattered, "Sorted by a random string": ordered}
    show(report, "Layout", loads)
    report.at_most("files for each partition", scattered.files / partitions, 1)
    for name, load in loads.items():
        report.at_most(f"peak MiB, {name.lower()}", load.process.peak_mib, limit_mib)


def run(context: Context) -> Report:
    report = Report()
    loader = Loader(context)
    beside_peers(loader, report)
    beyond_memory(loader, report)
    return report


if __name__ == "__main__":
    prepared = PEERS[sys.argv[1]][0](sys.argv[2], Path(sys.argv[3]))
    start = time.perf_counter()
    prepared()
    print(time.perf_counter() - start)
