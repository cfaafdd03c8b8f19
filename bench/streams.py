"""What the benchmarks of pipelines share: their data, a measured run, and the check of its rows."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import duckdb
import pyarrow.ipc
from engines import Warehouse
from harness import WORKLOADS, Context, Measured, measure

AD_PIPELINE = WORKLOADS / "adstream.yaml"
AD_TABLE = "ads.events"
SLICES_PER_HOUR = 3
MIB = 1 << 20


def ad_stream(context: Context, hours: int = 24) -> Path:
    return context.workload("adstream", hours=hours, per_hour=context.scaled(400_000))


@dataclass(frozen=True)
class Ingested:
    warehouse: Warehouse
    measured: Measured
    result: dict[str, Any]

    @property
    def files(self) -> int:
        return int(self.result["data_files"] + self.result["delete_files"])

    def row(self, name: str) -> list[object]:
        """For a table with `RUN_COLUMNS`."""
        seconds = self.measured.seconds
        events = self.result["rows_read"] / seconds / 1e6
        written = self.result["bytes_written"] / MIB
        return [
            name,
            seconds,
            self.measured.cpu_seconds,
            events,
            round(self.measured.peak_mib),
            self.files,
            round(written),
        ]

    def checkpoint_ms(self, start: float, end: float) -> float:
        """The mean over that part of the run. The first checkpoint is left out: nothing overlaps it."""
        times = [checkpoint["duration_ms"] for checkpoint in self.result["checkpoints"][1:]]
        return float(mean(times[round(start * len(times)) : round(end * len(times))]))


RUN_COLUMNS = ["Run", "Seconds", "CPU seconds", "M events/s", "Peak MiB", "Files written", "MiB written"]


def ingest(context: Context, pipeline: Path, data: Path, *settings: str) -> Ingested:
    """Runs the pipeline into a new warehouse, until its source is drained."""
    warehouse = context.warehouse()
    flags = [f"--set={setting}" for setting in settings]
    measured = measure(warehouse.command("ingest", pipeline, "--once", "--json", *flags), {"DATA": str(data)})
    return Ingested(warehouse, measured, json.loads(measured.output))


def digest(rows: Any, columns: list[str]) -> Any:
    """The count and a sum of hashes, so the same for the same rows in any order."""
    kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
    values = [f'epoch_us("{name}")' if "TIMESTAMP" in kinds[name] else f'"{name}"' for name in columns]
    return rows.aggregate(f"count(*), sum(hash({', '.join(values)}))").fetchone()


def check_rows(rows: Any, data: Path) -> None:
    """Raises unless the DuckDB relation has the rows of the workload's expected.parquet."""
    expected = duckdb.read_parquet(str(data / "expected.parquet"))
    found, wanted = digest(rows, expected.columns), digest(expected, expected.columns)
    if found != wanted:
        raise AssertionError(f"wrong rows: count and hash are {found}, not {wanted}")


def check_with_pyiceberg(warehouse: Warehouse, table: str, data: Path) -> None:
    check_rows(duckdb.from_arrow(warehouse.pyiceberg(table).scan().to_arrow_batch_reader()), data)


def check_with_calve(warehouse: Warehouse, table: str, data: Path) -> None:
    """For tables of so many rows or files that PyIceberg would take longer than the benchmark."""
    with subprocess.Popen(
        warehouse.command("scan", table, "--format", "arrow"), stdout=subprocess.PIPE
    ) as scan:
        assert scan.stdout is not None
        scan.stdout.read(8)  # After its magic, an Arrow file is a stream.
        check_rows(duckdb.from_arrow(pyarrow.ipc.open_stream(scan.stdout)), data)
        scan.stdout.read()
