"""100 million keys inside `memory: 2GiB`, with an index for each partition and with a global one."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Context, Report
from streams import RUN_COLUMNS, check_with_calve, ingest

DAYS = 100
UPDATE_RATE = 0.02
MEMORY_MIB = 2048
PIPELINE = f"""
name: keys
table: db.keys
create:
  schema: id bigint not null, day int not null, version int
  partition-by: day
source: {{type: files, path: "${{DATA}}/events", format: parquet}}
checkpoint: {{files: 1}}
memory: {MEMORY_MIB}MiB
"""


def rows(numbers: np.ndarray, versions: np.ndarray, per_day: int) -> pa.Table:
    # An odd factor keeps the ids distinct, and scatters them so that no file's bounds rule one out.
    ids = (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)
    return pa.table({"id": ids, "day": (numbers // per_day).astype(np.int32), "version": versions})


def generate(out: Path, per_day: int) -> None:
    """Each day brings new keys, and updates whose ages spread evenly over the powers of ten."""
    rng = np.random.default_rng(1)
    versions = np.zeros(DAYS * per_day, np.int32)
    (out / "events").mkdir()
    for day in range(DAYS):
        end = (day + 1) * per_day
        ages = np.exp(rng.uniform(np.log(per_day / 10), np.log(end), round(per_day * UPDATE_RATE))).astype(
            np.int64
        )
        numbers = np.concatenate([np.arange(end - per_day, end), end - 1 - np.minimum(ages, end - 1)])
        versions[numbers] = day
        pq.write_table(
            rows(numbers, versions[numbers], per_day),
            out / "events" / f"{day:03}.parquet",
            use_dictionary=["day", "version"],
            row_group_size=250_000,
        )
    days = (np.arange(day * per_day, (day + 1) * per_day) for day in range(DAYS))
    schema = pq.read_schema(out / "events" / "000.parquet")
    with pq.ParquetWriter(out / "expected.parquet", schema, use_dictionary=["day", "version"]) as expected:
        for numbers in days:
            expected.write_table(rows(numbers, versions[numbers], per_day))


def run(context: Context) -> Report:
    per_day = context.scaled(1_000_000)
    data = context.cached(f"many_keys--per-day={per_day}", lambda out: generate(out, per_day))
    pipeline = context.scratch / "keys.yaml"
    pipeline.write_text(PIPELINE)
    runs = {}
    for name, key in {"Index for each partition": "id,day", "Global index": "id"}.items():
        runs[name] = ingested = ingest(context, pipeline, data, f"key={key}")
        check_with_calve(ingested.warehouse, "db.keys", data)
        shutil.rmtree(ingested.warehouse.path)

    report = Report()
    report.note(
        f"{DAYS * per_day:,} keys in {DAYS} partitions, with {UPDATE_RATE:.0%} more events that update them."
    )
    report.table(
        [*RUN_COLUMNS, "Early checkpoint, ms", "Late checkpoint, ms"],
        [
            [*run.row(name), round(run.checkpoint_ms(0, 0.1)), round(run.checkpoint_ms(0.9, 1))]
            for name, run in runs.items()
        ],
    )
    for name, ingested in runs.items():
        report.at_most(f"{name}: peak memory, MiB", ingested.measured.peak_mib, MEMORY_MIB)
    return report
