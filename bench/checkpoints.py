"""10,000 checkpoints with a short retention: commit time, metadata, memory and the cache must stay flat."""

import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Context, Report
from streams import check_with_pyiceberg

KEYS = 20_000
EVENTS_PER_FILE = 100
PARTS = 10
PIPELINE = """
name: steady
table: db.steady
create:
  schema: id bigint not null, version int
  properties: {history.expire.max-snapshot-age-ms: 1, history.expire.min-snapshots-to-keep: 50}
key: id
merge: {version: max}
source: {type: files, path: events, format: json, archive: done}
checkpoint: {files: 1}
cache-dir: cache
"""
MEASURES = ["Checkpoint, ms", "Metadata file, KiB", "Metadata folder, KiB", "Memory, MiB", "Cache, KiB"]


def generate(folder: Path, files: int) -> None:
    """All the keys, and then updates, so that the table itself does not grow."""
    rng = np.random.default_rng(1)
    versions = np.zeros(KEYS, np.int32)
    (folder / "events").mkdir()
    for version in range(files):
        ids = rng.integers(0, KEYS, EVENTS_PER_FILE) if version else np.arange(KEYS)
        versions[ids] = version
        lines = (f'{{"id":{key},"version":{version}}}\n' for key in ids)
        (folder / "events" / f"{version:06}.jsonl").write_text("".join(lines))
    ids = np.arange(KEYS)
    expected = pa.table({"id": ids, "version": versions})
    pq.write_table(expected, folder / "expected.parquet")


def sizes(paths: list[Path]) -> dict[Path, int]:
    """Of those that are still there."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            found[path] = path.stat().st_size
    return found


def sample(process_id: int, folder: Path, warehouse: Path) -> list[float]:
    """The measures but the first. The cache's files may be open and have no name."""
    metadata = sizes(list(warehouse.glob("db*/steady/metadata/*")))
    newest = max(path for path in metadata if path.name.endswith(".metadata.json") and path.name[0].isdigit())
    resident_pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    cache = [path for path in (folder / "cache").rglob("*") if path.is_file()]
    for descriptor in Path(f"/proc/{process_id}/fd").iterdir():
        target = os.readlink(descriptor)
        if target.startswith(str(folder / "cache")) and target.endswith("(deleted)"):
            cache.append(descriptor)
    memory_mib = resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return [
        metadata[newest] / 1024,
        sum(metadata.values()) / 1024,
        memory_mib,
        sum(sizes(cache).values()) / 1024,
    ]


def run(context: Context) -> Report:
    files = max(context.scaled(10_000), 100 * PARTS)
    folder, warehouse = context.scratch.resolve(), context.warehouse()
    generate(folder, files)
    (folder / "steady.yaml").write_text(PIPELINE)
    samples: list[list[list[float]]] = [[] for _ in range(PARTS + 1)]
    command = warehouse.command("ingest", folder / "steady.yaml", "--once", "--json")
    with (folder / "result.json").open("w") as out, subprocess.Popen(command, stdout=out) as process:
        while process.poll() is None:
            time.sleep(0.15)
            # Files come and go while they are looked at, and at first there are none.
            with suppress(OSError, ValueError):
                part = len(os.listdir(folder / "done")) * PARTS // files
                samples[part].append(sample(process.pid, folder, warehouse.path))
    if process.returncode != 0:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    check_with_pyiceberg(warehouse, "db.steady", folder)

    times = [
        report["duration_ms"] for report in json.loads((folder / "result.json").read_text())["checkpoints"]
    ]
    size = files // PARTS
    parts = [
        [float(mean(times[part * size : (part + 1) * size])), *map(float, np.mean(samples[part], axis=0))]
        for part in range(PARTS)
    ]
    report = Report()
    report.note(
        f"{len(times):,} checkpoints of {EVENTS_PER_FILE} updates to {KEYS:,} keys; means over each tenth."
    )
    report.table(
        ["Up to checkpoint", *MEASURES], [[(part + 1) * size, *parts[part]] for part in range(PARTS)]
    )
    for name, second, last in zip(MEASURES, parts[1], parts[-1], strict=True):
        report.at_most(f"{name}: the last tenth over the second", last / second, 1.25)
    return report
