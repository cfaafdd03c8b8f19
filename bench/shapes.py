"""Loads of other data than the ad table: real files scaled up, 200 columns, and rows in random order."""

import os
from collections.abc import Iterator
from pathlib import Path

import shape_data
from harness import Context, Report
from load_peers import ZSTD_LEVEL, Job
from loaders import Loader, ad_table, best, show

LONG_LOAD_ROWS = 5_000_000  # Such a load runs once, and a shorter one twice.
DEFAULT_MEMORY_MIB = 1024
WEATHER, EARTHQUAKES = "nyc_weather_2013.csv", "usgs_earthquakes.jsonl"


def job_in(folder: Path, source: str = "expected.parquet", time_column: str = "", unit: str = "") -> Job:
    return Job(str(folder / source), str(folder / "expected.parquet"), time_column, unit)


def real_jobs(context: Context, corpus: Path) -> Iterator[tuple[str, Job]]:
    copies, rows = context.scaled(150), context.scaled(400_000)
    folder = context.cached(
        f"weather-{copies}", lambda out: shape_data.weather(out, corpus / WEATHER, copies)
    )
    yield "Weather, from CSV, by month", job_in(folder, "rows.csv", "time_hour", "month")
    folder = context.cached(
        f"earthquakes-{rows}", lambda out: shape_data.earthquakes(out, corpus / EARTHQUAKES, rows)
    )
    yield "Earthquakes, from nested JSON, unpartitioned", job_in(folder, "rows.jsonl")


def generated_jobs(context: Context) -> Iterator[tuple[str, Job]]:
    rows = context.scaled(400_000)
    folder = context.cached(f"wide-{rows}", lambda out: shape_data.wide(out, 200, rows))
    yield "200 columns, from Parquet, by day", job_in(folder, time_column="event_time", unit="day")
    ads = ad_table(context)
    folder = context.cached(
        f"shuffled-{Path(ads.source).parent.name}", lambda out: shape_data.shuffled(out, ads.source)
    )
    yield (
        "Ads in random order, from Parquet, by hour",
        job_in(folder, time_column=ads.time_column, unit=ads.unit),
    )


def run(context: Context) -> Report:
    report = Report()
    report.note(f"Timed as in `load`, with zstd level {ZSTD_LEVEL} and the schema given to all.")
    jobs: list[tuple[str, Job]] = []
    if corpus := os.environ.get("CALVE_CORPUS"):
        for file in (Path(corpus, "data", name) for name in (WEATHER, EARTHQUAKES)):
            if not file.is_file():
                raise FileNotFoundError(f"CALVE_CORPUS is set, but there is no {file}")
        jobs += real_jobs(context, Path(corpus, "data"))
    else:
        report.note(
            "**The real files were not measured.** They are not in the repository: set `CALVE_CORPUS` to a"
            f" folder that has data/{WEATHER} and data/{EARTHQUAKES}."
        )
    jobs += generated_jobs(context)
    os.sync()  # Or Calve's fsync would wait for the new inputs.

    for title, job in jobs:
        loader = Loader(context, job)
        rows, megabytes = loader.expected[0], Path(job.source).stat().st_size / 1e6
        rounds = 1 if rows >= LONG_LOAD_ROWS else 2
        runs = loader.race(rounds)
        report.note(f"{title}: {rows:,} rows, {megabytes:,.0f} MB; best of {rounds}.")
        fastest = {name: best(loads) for name, loads in runs.items()}
        show(report, "Engine", fastest)
        ratio = fastest["Polars"].seconds / fastest["Calve"].seconds
        report.at_least(f"{title}, times as fast as Polars", ratio, 1.2)
        report.at_most(f"{title}, peak MiB", max(load.peak_mib for load in runs["Calve"]), DEFAULT_MEMORY_MIB)
    return report
