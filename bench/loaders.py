"""What the benchmarks of loads share: a measured load by any engine, and the check of its rows."""

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import duckdb
import load_peers
from engines import Argument, Warehouse
from harness import Context, Report, measure
from load_peers import TABLE, Job
from streams import ad_stream


@dataclass(frozen=True)
class Load:
    seconds: float
    peak_mib: float
    files: int
    megabytes: float


def ad_table(context: Context) -> Job:
    source = str(ad_stream(context) / "expected.parquet")
    return Job(source, source, "request_time", "hour")


def fingerprint(files: list[str]) -> tuple[int, int]:
    """The number of rows, and a sum over all of their values, by DuckDB."""
    query = "SELECT count(*), sum(hash(t)) FROM read_parquet(?, hive_partitioning = false) t"
    rows, total = duckdb.execute(query, [files]).fetchall()[0]
    return rows, total


def planned_files(pyiceberg_table: Any) -> list[str]:
    tasks = pyiceberg_table.scan().plan_files()
    return [task.file.file_path.removeprefix("file:").removeprefix("//") for task in tasks]


def live_files(warehouse: Warehouse, table: str = TABLE) -> list[str]:
    return planned_files(warehouse.pyiceberg(table))


def check_order(files: list[str], column: str) -> None:
    query = f"""SELECT count(*) FROM (
        SELECT {column} < lag({column}) OVER (PARTITION BY filename ORDER BY file_row_number) AS falls
        FROM read_parquet(?, filename = true, file_row_number = true, hive_partitioning = false))
        WHERE falls"""
    if duckdb.execute(query, [files]).fetchall() != [(0,)]:
        raise AssertionError(f"the files are not sorted by {column}")


def best(loads: Iterable[Load]) -> Load:
    return min(loads, key=lambda load: load.seconds)


class Loader:
    def __init__(self, context: Context, job: Job) -> None:
        self.context, self.job = context, job
        self.expected = fingerprint([job.expected])

    def checked(self, engine: str, seconds: float, peak_mib: float, files: list[str], folder: Path) -> Load:
        """Removes the folder, if its files have the right rows."""
        if fingerprint(files) != self.expected:
            raise AssertionError(f"the rows that {engine} wrote differ from those of {self.job.source}")
        load = Load(seconds, peak_mib, len(files), sum(Path(file).stat().st_size for file in files) / 1e6)
        shutil.rmtree(folder)
        return load

    def calve(self, *options: Argument, partition_by: str = "", sort_by: str = "") -> Load:
        """The job's own partitions apply unless another layout is given."""
        layout = [f"--partition-by={partition_by}"] if partition_by else []
        layout += [f"--sort-by={sort_by}"] if sort_by else []
        if self.job.unit and not layout:
            layout = [f"--partition-by={self.job.unit}s({self.job.time_column})"]
        warehouse = self.context.warehouse()
        warehouse.run("create", TABLE, "--like", self.job.expected, *layout)
        process = measure(warehouse.command("write", TABLE, self.job.source, *options))
        files = live_files(warehouse)
        if sort_by:
            check_order(files, sort_by)
        return self.checked("Calve", process.seconds, process.peak_mib, files, warehouse.path)

    def peer(self, name: str) -> Load:
        out = self.context.warehouse().path
        process = measure([sys.executable, load_peers.__file__, name, json.dumps(asdict(self.job)), out])
        files = [str(file) for file in out.rglob("*.parquet")]
        return self.checked(name, float(process.output), process.peak_mib, files, out)

    def race(self, rounds: int) -> dict[str, list[Load]]:
        """Calve and the peers that need no JVM, in turn."""
        runs: dict[str, list[Load]] = {name: [] for name in ["Calve", *load_peers.PEERS]}
        for _ in range(rounds):
            for name, loads in runs.items():
                loads.append(self.calve() if name == "Calve" else self.peer(name))
        return runs


def show(report: Report, first_column: str, loads: dict[str, Load]) -> None:
    """With each engine's time over Calve's, if there is a load of that name."""
    header = [first_column, "Seconds", "Peak MiB", "Files", "MB written"]
    rows = [
        [name, load.seconds, round(load.peak_mib), load.files, f"{load.megabytes:,.1f}"]
        for name, load in loads.items()
    ]
    if calve := loads.get("Calve"):
        header.append("Calve is faster by")
        for row, load in zip(rows, loads.values(), strict=True):
            row.append("" if load is calve else load.seconds / calve.seconds)
    report.table(header, rows)
