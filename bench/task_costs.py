"""What the two halves of a distributed upsert cost without Spark: a task for each core, and the one
commit."""

import time
from typing import NamedTuple

import numpy
import pyarrow
from harness import Context, Report
from python_upsert import ad_batches, check_upserted, timed
from streams import ad_stream

import calve

SLICES = 18
TASKS = 4
EVENTS_PER_SECOND = 10e9 / 86_400


class Commit(NamedTuple):
    format_version: int
    new_files: int
    deleted_from: int
    replaced: int
    message_mib: float
    seconds: float


def task_rate(context: Context) -> float:
    """Rows for each CPU second of one worker that keeps its index."""
    batches = ad_batches(ad_stream(context, hours=6), SLICES)
    warehouse = context.warehouse()
    table = calve.Catalog(warehouse.path).create_table_like(
        "db.t",
        batches[0],
        partition_by="hours(request_time)",
        key=["request_id", "request_time"],
        format_version=3,
    )
    worker, seconds = calve.Worker(), 0.0
    for batch in batches:
        plan = table.plan_write(mode="upsert")
        start = time.process_time()
        message = worker.write(plan, batch, threads=1, memory="512MiB")
        seconds += time.process_time() - start
        table.commit_tasks(plan, [message])
    check_upserted(warehouse.pyiceberg("db.t").scan().to_arrow(), batches)
    return sum(map(len, batches)) / seconds


def commit_cost(context: Context, partitions: int, replaced: int, format_version: int) -> Commit:
    """Every task replaces rows in every data file, as when keys are scattered."""
    ids = numpy.arange(4 * replaced)
    rows = pyarrow.table(
        {"id": ids, "part": ids // (4 * TASKS) % partitions, **{f"c{n}": ids % 7 for n in range(13)}}
    )
    table = calve.Catalog(context.warehouse().path).create_table_like(
        "db.t", rows, partition_by="part", key="id", format_version=format_version
    )
    table.write(rows)
    changed = rows.set_column(2, "c0", pyarrow.array(-ids - 1))
    plan, worker = table.plan_write(mode="upsert"), calve.Worker()
    messages = [worker.write(plan, changed.take(ids[4 * task :: 4 * TASKS])) for task in range(TASKS)]
    before = len(table.health().data_file_bytes)
    seconds = timed(table.commit_tasks, plan, messages)
    if (table.count(), table.count("c0 < 0")) != (len(rows), replaced):
        raise AssertionError("the upsert has lost or doubled rows")
    new_files = len(table.health().data_file_bytes) - before
    return Commit(format_version, new_files, before, replaced, sum(map(len, messages)) / 2**20, seconds)


def run(context: Context) -> Report:
    report = Report()
    rate = task_rate(context)
    report.note(f"A task upserts {rate:,.0f} rows of the ad table for each CPU second.")
    sizes = [(10, 16_000), (10, 1_000_000), (1_000, 16_000)]
    costs = [
        commit_cost(context, context.scaled(partitions), context.scaled(replaced), version)
        for version in (3, 2)
        for partitions, replaced in sizes
    ]
    report.table(
        ["Format version", "New files", "Files with deletes", "Rows replaced", "Messages, MiB", "Commit, s"],
        costs,
    )
    report.note(
        f"Estimate: 10 billion events a day are {EVENTS_PER_SECOND:,.0f} a second, which keep"
        f" {EVENTS_PER_SECOND / rate:.2f} cores busy in tasks, beside Spark's reading and shuffling."
    )
    return report
