"""Each job's distance from its floor (decode alone plus encode alone), and its gain from a second core."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import compaction
import pyarrow.parquet
import stages
from harness import WORKLOADS, Context, Report, measure
from loaders import Loader, ad_table
from streams import AD_PIPELINE, AD_TABLE, ad_stream, check_with_pyiceberg, ingest

MOST_OVER_FLOOR = {"Ad stream": 2.5, "Change stream": 4.0}
LEAST_GAIN = 1.85
ROUNDS = 3


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """As `taskset` does, for the programs started within."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@dataclass(frozen=True)
class Stage:
    name: str
    cpu_seconds: dict[str, float]  # By tool.

    @property
    def least(self) -> float:
        return min(self.cpu_seconds.values())


def rows_in(source: Path) -> int:
    if source.is_dir():
        return sum(file.read_bytes().count(b"\n") for file in source.iterdir())
    return int(pyarrow.parquet.read_metadata(source).num_rows)


def stage_alone(context: Context, stage: str, what: str, source: Path) -> Stage:
    cpu_seconds, expected = {}, rows_in(source)
    for tool in stages.STAGES[stage]:
        with on_cores(1), tempfile.TemporaryDirectory(dir=context.scratch) as scratch:
            seconds, rows = measure(
                [sys.executable, stages.__file__, stage, tool, source, scratch]
            ).output.split()
        if int(rows) != expected:
            raise AssertionError(f"{tool} handled {rows} rows of {source}, not {expected}")
        cpu_seconds[tool] = float(seconds)
    return Stage(f"{what}: {stage}", cpu_seconds)


def pipeline_job(context: Context, pipeline: Path, table: str, data: Path) -> Callable[[], float]:
    def job() -> float:
        ingested = ingest(context, pipeline, data)
        check_with_pyiceberg(ingested.warehouse, table, data)
        shutil.rmtree(ingested.warehouse.path)
        return ingested.measured.seconds

    return job


def best_on_one_and_two_cores(job: Callable[[], float]) -> tuple[float, float]:
    """The runs alternate, since the speed of a shared machine drifts."""
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(ROUNDS):
        for cores, runs in seconds.items():
            with on_cores(cores):
                runs.append(job())
    return min(seconds[1]), min(seconds[2])


def run(context: Context) -> Report:
    if len(os.sched_getaffinity(0)) < 2:
        raise RuntimeError("this benchmark needs two cores")
    ads = ad_stream(context)
    orders = context.workload("orders_cdc", slices=40, per_slice=context.scaled(100_000))
    read_ads = stage_alone(context, "decode Parquet", "Ad table", ads / "expected.parquet")
    write_ads = stage_alone(context, "encode", "Ad table", ads / "expected.parquet")
    parse_events = stage_alone(context, "decode JSON", "Ad events", ads / "events")
    parse_changes = stage_alone(context, "decode JSON", "Changes", orders / "changes")
    write_orders = stage_alone(context, "encode", "Orders table", orders / "expected.parquet")

    loader, small_files = Loader(context, ad_table(context)), compaction.Bench(context)
    jobs: dict[str, tuple[Callable[[], float], float]] = {
        "Load": (lambda: loader.calve().seconds, read_ads.least + write_ads.least),
        "Ad stream": (
            pipeline_job(context, AD_PIPELINE, AD_TABLE, ads),
            parse_events.least + write_ads.least,
        ),
        "Change stream": (
            pipeline_job(context, WORKLOADS / "orders_cdc.yaml", "shop.orders", orders),
            parse_changes.least + write_orders.least,
        ),
        "Compaction": (lambda: small_files.calve("binpack")[0], read_ads.least + write_ads.least),
    }
    rows, over_floor, gains = [], {}, {}
    for name, (job, floor) in jobs.items():
        one, two = best_on_one_and_two_cores(job)
        over_floor[name], gains[name] = two / (floor / 2), one / two
        rows.append([name, floor, one, one / floor, two, over_floor[name], gains[name]])

    report = Report()
    report.note(
        "CPU seconds of each stage alone, on one core. A floor takes the least of each of its stages."
    )
    tools = ["Calve", "PyArrow", "Polars", "DuckDB"]
    report.table(
        ["Stage", *tools],
        [
            [stage.name, *(stage.cpu_seconds.get(tool, "") for tool in tools)]
            for stage in (read_ads, write_ads, parse_events, parse_changes, write_orders)
        ],
    )
    report.note(
        "A floor decodes the input and encodes the final table once, with no merging, commits or waits; on"
        " two cores it is half as long. Compaction has the load's, for nearly the same rows. A job's time is"
        f" the best of {ROUNDS}."
    )
    report.table(
        [
            "Job",
            "Floor, CPU s",
            "1 core, s",
            "Over its floor",
            "2 cores, s",
            "Over their floor",
            "Gain from 2 cores",
        ],
        rows,
    )
    for name, target in MOST_OVER_FLOOR.items():
        report.at_most(f"{name}, over its floor on two cores", over_floor[name], target)
    for name, gain in gains.items():
        report.at_least(f"{name}, gain from the second core", gain, LEAST_GAIN)
    return report
