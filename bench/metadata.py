"""Commits to a table of 100,000 files, and plans filtered scans of it, beside Java Iceberg and PyIceberg.

Every timed operation starts by loading the table from the catalog, so that no engine has a manifest at hand.
"""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from statistics import median
from typing import Any

import pyarrow.parquet
from engines import Argument, Warehouse
from harness import Context, Report
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.transforms import HourTransform
from servers.java import compiled, spark_jars
from servers.rest import FROM_SPARK

import calve

TABLE = "db.ads"
HOURS, FILES_IN_HOUR, HOURS_IN_COMMIT = 1_000, 100, 4
USER = 31_415_926
COMMITS = 31
TARGET = 2
# Untimed and timed runs. The JVM needs the most to get warm, and one of PyIceberg's plans takes seconds.
WARM_COMMITS = {"Calve": 5, "Java Iceberg": 200, "PyIceberg": 5}
PLANS = {"Calve": (2, 11), "Java Iceberg": (15, 11), "PyIceberg": (0, 2)}


@dataclass(frozen=True)
class Filter:
    """One user's rows, perhaps only in a range of hours since the epoch."""

    user: int
    hours: tuple[int, int] | tuple[()] = ()

    def sql(self) -> str:
        times = [datetime.fromtimestamp(hour * 3600, UTC).isoformat() for hour in self.hours]
        limits = " AND request_time >= '{}' AND request_time < '{}'".format(*times) if times else ""
        return f"user_id = {self.user}{limits}"


@dataclass(frozen=True)
class Engine:
    commit: Callable[[Warehouse], float]  # Appends one file that is ready, and gives the seconds.
    plan: Callable[[Warehouse, Filter], tuple[float, list[str]]]


def calve_engine(rows: Any) -> Engine:
    catalog_of = cache(lambda warehouse: calve.Catalog(warehouse.path))

    def commit(warehouse: Warehouse) -> float:
        catalog = catalog_of(warehouse)
        plan = catalog.load_table(TABLE).plan_write()
        message = calve.Worker().write(plan, rows)
        start = time.perf_counter()
        catalog.load_table(TABLE).commit_tasks(plan, [message])
        return time.perf_counter() - start

    def plan(warehouse: Warehouse, wanted: Filter) -> tuple[float, list[str]]:
        catalog = catalog_of(warehouse)
        start = time.perf_counter()
        files = catalog.load_table(TABLE).inspect("files", where=wanted.sql()).to_arrow()
        return time.perf_counter() - start, files["file_path"].to_pylist()

    return Engine(commit, plan)


def pyiceberg_engine(rows: Any) -> Engine:
    catalog_of = cache(Warehouse.pyiceberg_catalog)

    def commit(warehouse: Warehouse) -> float:
        catalog = catalog_of(warehouse)
        table = catalog.load_table(TABLE)
        (file,) = _dataframe_to_data_files(table_metadata=table.metadata, df=rows, io=table.io)
        start = time.perf_counter()
        with catalog.load_table(TABLE).transaction() as change, change.update_snapshot().fast_append() as add:
            add.append_data_file(file)
        return time.perf_counter() - start

    def plan(warehouse: Warehouse, wanted: Filter) -> tuple[float, list[str]]:
        catalog = catalog_of(warehouse)
        start = time.perf_counter()
        tasks = list(catalog.load_table(TABLE).scan(wanted.sql()).plan_files())
        return time.perf_counter() - start, [task.file.file_path for task in tasks]

    return Engine(commit, plan)


type Ask = Callable[..., list[str]]


@contextlib.contextmanager
def java_peer(context: Context) -> Iterator[Ask]:
    """Sends requests to servers/MetadataPeer.java."""
    jars = [jar for pattern in FROM_SPARK for jar in sorted(spark_jars().glob(pattern))]
    classpath = compiled("MetadataPeer", ":".join([f"{os.environ['CALVE_SPARK_JARS']}/*", *map(str, jars)]))
    command = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", classpath, "MetadataPeer"]
    log = context.scratch / "java.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as java,
    ):

        def ask(verb: str, warehouse: Warehouse, *numbers: Argument) -> list[str]:
            assert java.stdin is not None and java.stdout is not None
            print(verb, warehouse.path, *numbers, sep="\t", file=java.stdin, flush=True)
            if not (answer := java.stdout.readline()):
                raise RuntimeError(f"Java Iceberg failed:\n{log.read_text()[-4000:]}")
            return str(answer).rstrip().split("\t")

        try:
            yield ask
        finally:
            java.kill()


def java_engine(ask: Ask, new_hour: int) -> Engine:
    def plan(warehouse: Warehouse, wanted: Filter) -> tuple[float, list[str]]:
        seconds, *paths = ask("plan", warehouse, wanted.user, *wanted.hours)
        return float(seconds), paths

    return Engine(lambda warehouse: float(ask("commit", warehouse, new_hour)[0]), plan)


def branch_off(context: Context, warehouse: Warehouse) -> Warehouse:
    """A catalog of its own, in which the table starts from the same metadata file."""
    copy = context.warehouse()
    shutil.copy(warehouse.path / "catalog.db", copy.path)
    return copy


def time_commits(context: Context, name: str, engine: Engine, start: Warehouse, new_hour: int) -> float:
    spare, timed = branch_off(context, start), branch_off(context, start)
    for _ in range(WARM_COMMITS[name]):
        engine.commit(spare)
    os.sync()  # Or the first engine to sync would wait for what the others wrote.
    seconds = median(engine.commit(timed) for _ in range(COMMITS))

    def live_files(table: Any) -> int:
        manifests = table.current_snapshot().manifests(table.io)
        return sum(manifest.added_files_count + manifest.existing_files_count for manifest in manifests)

    table = timed.pyiceberg(TABLE)
    since = datetime.fromtimestamp(new_hour * 3600, UTC).isoformat()
    added = {task.file.file_path for task in table.scan(f"request_time >= '{since}'").plan_files()}
    if len(added) != COMMITS or live_files(table) != live_files(start.pyiceberg(TABLE)) + COMMITS:
        raise AssertionError(f"{name}'s {COMMITS} commits did not add one file each")
    return seconds


def time_plans(engines: dict[str, Engine], table: Warehouse, wanted: Filter, files: int) -> dict[str, float]:
    seconds, planned = {}, set()
    for name, engine in engines.items():
        warm, timed = PLANS[name]
        runs = [engine.plan(table, wanted) for _ in range(warm + timed)]
        seconds[name] = median(run_seconds for run_seconds, _ in runs[warm:])
        planned |= {tuple(sorted(paths)) for _, paths in runs}
        if [len(paths) for paths in planned] != [files]:
            raise AssertionError(f"{name} did not plan the {files} files that have {wanted.sql()}")
    return seconds


def run(context: Context) -> Report:
    # An hour of ad rows gives the schema and the file to commit. The table's history comes before it.
    rows = pyarrow.parquet.read_table(
        context.workload("adstream", hours=1, per_hour=1000) / "expected.parquet"
    )
    new_hour = int(rows["request_time"][0].as_py().timestamp()) // 3600
    hours = context.scaled(HOURS)
    day = (new_hour - hours // 2 - 1, min(new_hour, new_hour - hours // 2 + 23))
    warehouse = context.warehouse()
    catalog = warehouse.pyiceberg_catalog()
    catalog.create_namespace("db")
    catalog.create_table(TABLE, rows.schema).update_spec().add_field("request_time", HourTransform()).commit()

    with java_peer(context) as ask:
        ask("fill", warehouse, new_hour - hours, hours, FILES_IN_HOUR, HOURS_IN_COMMIT)
        engines = {
            "Calve": calve_engine(rows),
            "Java Iceberg": java_engine(ask, new_hour),
            "PyIceberg": pyiceberg_engine(rows),
        }
        results = {
            "Commit": {
                name: time_commits(context, name, engine, warehouse, new_hour)
                for name, engine in engines.items()
            },
            "Plan for a user": time_plans(engines, warehouse, Filter(USER), hours),
            "Plan for a user and a day": time_plans(engines, warehouse, Filter(USER, day), day[1] - day[0]),
        }

    report = Report()
    table = warehouse.pyiceberg(TABLE)
    manifests = table.current_snapshot().manifests(table.io)
    files = f"{hours * FILES_IN_HOUR:,} files"
    report.note(
        f"{files} in {hours:,} hours, with statistics for {rows.num_columns} columns;"
        f" {len(manifests)} manifests of {sum(each.manifest_length for each in manifests) / 1e6:.1f} MB, and"
        f" {len(table.snapshots())} snapshots, written by Java Iceberg. Medians in warm processes, each"
        " with the loading of the table. Only Calve syncs its files."
    )
    report.table(
        ["Milliseconds", *engines],
        [[job, *(1000 * each for each in seconds.values())] for job, seconds in results.items()],
    )
    for job, seconds in results.items():
        peer = min(("Java Iceberg", "PyIceberg"), key=seconds.__getitem__)
        report.headline(
            f"Table of {files}", f"{peer}: {job.lower()}", seconds[peer] / seconds["Calve"], TARGET
        )
    return report
