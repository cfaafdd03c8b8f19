"""Loads the ad table by hour, beside PyIceberg, DuckDB, Polars and Spark with Java Iceberg."""

import re
import time
from pathlib import Path
from typing import Any

import duckdb_iceberg
from engines import start_spark
from harness import Context, Report
from load_peers import ICEBERG_PROPERTIES, TABLE, ZSTD_LEVEL
from loaders import Load, Loader, ad_table, best, live_files, show
from servers.rest import rest_server

RUNS = 3
SPARK = "Spark with Java Iceberg"
TARGETS = {"PyIceberg": 1.7, "DuckDB": 1.4, duckdb_iceberg.NAME: 1.4, "Polars": 1.4, SPARK: 3}
# `hash` is Iceberg's default, and `none` spares the shuffle. The JVM takes several runs to warm.
SPARK_DISTRIBUTIONS = ["none", "hash", "none", "none", "none", "hash", "none"]
SPARK_SETTINGS = {
    "spark.sql.files.maxPartitionBytes": "1g",  # One task for each core, where the default leaves one idle.
    "spark.sql.shuffle.partitions": "200",  # Spark's default, from which it makes tasks of even sizes.
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
}


def spark_load(loader: Loader, jvm: Any, distribution: str) -> Load:
    from pyspark.sql.functions import partitioning

    warehouse = loader.context.warehouse()
    warehouse.pyiceberg_catalog().create_namespace("db")
    spark = warehouse.attach(jvm)
    empty = spark.read.parquet(loader.job.source).limit(0).writeTo(TABLE).using("iceberg")
    for key, value in (ICEBERG_PROPERTIES | {"write.distribution-mode": distribution}).items():
        empty = empty.tableProperty(key, value)
    empty.partitionedBy(partitioning.hours(loader.job.time_column)).create()

    start = time.perf_counter()
    spark.read.parquet(loader.job.source).writeTo(TABLE).option("fanout-enabled", "true").append()
    seconds = time.perf_counter() - start
    status = Path(f"/proc/{jvm._jvm.ProcessHandle.current().pid()}/status").read_text()
    peak_mib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
    return loader.checked(SPARK, seconds, peak_mib, live_files(warehouse), warehouse.path)


def run(context: Context) -> Report:
    loader = Loader(context, ad_table(context))
    runs = loader.race(RUNS)
    with rest_server(context.scratch / "rest") as rest:
        runs[duckdb_iceberg.NAME] = [duckdb_iceberg.load(loader, rest.url) for _ in range(RUNS)]
    jvm = start_spark(context.scratch, "4g", **SPARK_SETTINGS)
    try:
        runs[SPARK] = [spark_load(loader, jvm, distribution) for distribution in SPARK_DISTRIBUTIONS]
    finally:
        jvm.stop()
    loads = {name: best(loads) for name, loads in runs.items()}

    report = Report()
    spark_runs = zip(SPARK_DISTRIBUTIONS, runs[SPARK], strict=True)
    report.note(
        f"{loader.expected[0]:,} rows from Parquet, by hour, zstd level {ZSTD_LEVEL}; best of {RUNS}."
        " Calve's time is the whole process, with fsync and the commit; the peers' leaves out start-up and"
        " has no fsync. DuckDB, without its Iceberg writer, and Polars write plain Parquet."
        " Spark's runs in one JVM, by distribution mode:"
        f" {', '.join(f'{mode} {load.seconds:.1f} s' for mode, load in spark_runs)}."
    )
    show(report, "Engine", loads)
    calve = loads["Calve"]
    for name, target in TARGETS.items():
        report.headline("Load by hour", name, loads[name].seconds / calve.seconds, target)
    report.at_most("peak MiB", max(load.peak_mib for load in runs["Calve"]), 512)
    report.at_most(
        "bytes written, as a share of PyIceberg's", calve.megabytes / loads["PyIceberg"].megabytes, 1
    )
    return report
