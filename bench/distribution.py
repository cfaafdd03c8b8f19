"""The three distributions with 20 writers: the files that each writes, by the age of their partition."""

from bisect import bisect_left
from datetime import datetime, timedelta

from harness import Context, Report
from streams import (
    AD_PIPELINE,
    AD_TABLE,
    RUN_COLUMNS,
    SLICES_PER_HOUR,
    Ingested,
    ad_stream,
    check_with_calve,
    ingest,
)

ROUNDS = 2
FIRST_HOUR = datetime(2026, 1, 1)
AGES = {"Current hour": 0, "1 hour": 1, "2 to 5 hours": 5, "6 to 11 hours": 11, "12 to 23 hours": 23}


def sizes_by_age(ingested: Ingested) -> list[list[int]]:
    """With maintenance off, every file that was written is still there; its time tells its checkpoint."""
    table = ingested.warehouse.pyiceberg(AD_TABLE)
    commit_times_ms = sorted(snapshot.timestamp_ms for snapshot in table.snapshots())
    sizes: list[list[int]] = [[] for _ in AGES]
    for path in ingested.warehouse.path.glob("**/request_time_hour=*/*"):
        status = path.stat()
        hour = datetime.strptime(path.parent.name.partition("=")[2], "%Y-%m-%d-%H")
        checkpoint = bisect_left(commit_times_ms, status.st_mtime_ns // 1_000_000)
        age = checkpoint // SLICES_PER_HOUR - (hour - FIRST_HOUR) // timedelta(hours=1)
        sizes[bisect_left(list(AGES.values()), age)].append(status.st_size)
    if (found := sum(map(len, sizes))) != ingested.files:
        raise AssertionError(f"found {found} files, but Calve reported {ingested.files}")
    return sizes


def run(context: Context) -> Report:
    data = ad_stream(context)
    best: dict[str, Ingested] = {}
    for _ in range(ROUNDS):
        for name in ("key", "partition", "dynamic"):
            ingested = ingest(
                context, AD_PIPELINE, data, f"distribution={name}", "writers=20", "maintenance=off"
            )
            best[name] = min(best.get(name, ingested), ingested, key=lambda run: run.measured.seconds)
    for ingested in best.values():
        check_with_calve(ingested.warehouse, AD_TABLE, data)

    report = Report()
    report.note(
        f"The ad stream with `writers: 20` and maintenance off; the best of {ROUNDS} alternating runs."
    )
    report.table(RUN_COLUMNS, [ingested.row(name) for name, ingested in best.items()])
    columns = [
        [
            f"{len(sizes):,} of {sum(sizes) / max(len(sizes), 1) / 1024:,.1f} KiB"
            for sizes in sizes_by_age(ingested)
        ]
        for ingested in best.values()
    ]
    report.note("Data and delete files written, and their mean size:")
    report.table(["Age of the partition", *best], list(zip(AGES, *columns, strict=True)))
    faster = min(best["key"].measured.seconds, best["partition"].measured.seconds)
    report.at_most("Files of dynamic over those of key", best["dynamic"].files / best["key"].files, 0.2)
    report.at_most(
        "Time of dynamic over the faster of the others", best["dynamic"].measured.seconds / faster, 1.05
    )
    return report
