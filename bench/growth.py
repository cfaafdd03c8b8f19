"""Ten times the rows, partitions, files or snapshots: CPU time may grow in step, and memory hardly."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from engines import Argument
from harness import Context, Measured, Report, measure

FACTOR = 10
MOST_TIME = 15  # Room for n log n and for noise; anything quadratic is near 100.
BUDGET_MIB = 256

type Job = Callable[..., Measured]


def keyed_rows(folder: Path, rows: int, partitions: int) -> Path:
    ids = np.arange(rows)
    path = folder / "rows.parquet"
    pq.write_table(pa.table({"id": ids, "part": ids % partitions, "total": ids * 7919 % 1000}), path)
    return path


def whole_life(run: Job, source: Path) -> None:
    """Of a table in which every row is written, replaced, and read, and some are deleted."""
    mode = "--property=write.delete.mode=merge-on-read"
    run("write", "write", "db.t", source, "--partition-by=part", "--key=id", mode)
    run("upsert", "write", "db.t", source, "--mode=upsert", "--merge=total=sum")
    run("delete", "delete", "db.t", "--where=total % 3 = 1")
    run("scan", "scan", "db.t", "--format=arrow", "-o", "/dev/null")
    run("compact", "compact", "db.t", "--rewrite-all")
    tidy(run)


def tidy(run: Job) -> None:
    run("orphans", "orphans", "db.t")
    run("expire", "expire", "db.t", "--older-than=0s")


def by_rows(run: Job, folder: Path, rows: int) -> None:
    whole_life(run, keyed_rows(folder, rows, 4))


def by_partitions(run: Job, folder: Path, partitions: int) -> None:
    whole_life(run, keyed_rows(folder, 20 * partitions, partitions))


def pipeline(folder: Path, files: int, files_in_checkpoint: int) -> Path:
    (folder / "in").mkdir()
    for number in range(files):
        events = ({"id": number * 5 + step, "total": 1} for step in range(10))
        (folder / "in" / f"{number:06}.jsonl").write_text("".join(json.dumps(e) + "\n" for e in events))
    (folder / "p.yaml").write_text(
        "name: p\ntable: db.t\ncreate: {schema: 'id bigint not null, total bigint'}\nkey: id\n"
        f"source: {{path: in, archive: done}}\ncheckpoint: {{files: {files_in_checkpoint}}}\n"
        "maintenance: off\n"
    )
    return folder / "p.yaml"


def by_source_files(run: Job, folder: Path, files: int) -> None:
    run("ingest", "ingest", pipeline(folder, files, 100), "--once")


def by_snapshots(run: Job, folder: Path, snapshots: int) -> None:
    """Each brings a data file and a delete file. Making them is not measured: every commit must write all the
    snapshots into its metadata file."""
    run("", "ingest", pipeline(folder, snapshots, 1), "--once")
    (folder / "in" / "last.jsonl").write_text('{"id": 0, "total": 2}\n')
    run("one more checkpoint", "ingest", folder / "p.yaml", "--once")
    run("scan", "scan", "db.t", "--format=arrow", "-o", "/dev/null")
    run("compact", "compact", "db.t")
    tidy(run)


USUAL = {
    "rows": (by_rows, 500_000),
    "partitions": (by_partitions, 300),
    "source files": (by_source_files, 500),
    "snapshots": (by_snapshots, 100),
}


def measure_jobs(context: Context, jobs: Callable[[Job, Path, int], None], size: int) -> dict[str, Measured]:
    warehouse, folder = context.warehouse(), context.warehouse().path
    results: dict[str, Measured] = {}

    def job(name: str, *arguments: Argument) -> Measured:
        budget = [] if name in ("orphans", "expire") else [f"--memory={BUDGET_MIB}MiB"]
        results[name] = measure(warehouse.command(*arguments, *budget))
        return results[name]

    jobs(job, folder, size)
    results.pop("", None)
    return results


def run(context: Context) -> Report:
    report = Report()
    for what, (jobs, usual) in USUAL.items():
        size = context.scaled(usual)
        small, large = (measure_jobs(context, jobs, size * times) for times in (1, FACTOR))
        report.note(f"{size:,} and {size * FACTOR:,} {what}, with `--memory {BUDGET_MIB}MiB`")
        report.table(
            ["Job", "CPU s", "CPU s at 10x", "MiB", "MiB at 10x"],
            [
                [job, a.cpu_seconds, b.cpu_seconds, a.peak_mib, b.peak_mib]
                for job, a in small.items()
                for b in [large[job]]
            ],
        )
        growth = max(large[job].cpu_seconds / small[job].cpu_seconds for job in small)
        report.at_most(f"Greatest growth of CPU time with {what}", growth, MOST_TIME)
        report.at_most(
            f"Peak MiB at {FACTOR} times the {what}", max(m.peak_mib for m in large.values()), BUDGET_MIB
        )
    return report
