"""Both streams beside Flink's Iceberg upsert sink in a mini-cluster, and Spark reading what each wrote."""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet
from engines import Argument, Warehouse
from harness import Context, Measured, Report, measure
from servers.common import maven_classpath
from servers.java import compiled
from stream_race import Stream, both_streams, check_peer, run_calve, tuned_spark
from streams import MIB, Ingested

TIME_LIMIT_S = 900
READ_ROUNDS = 4
READ_PATIENCE_S = 30  # No further scan of a table begins after so long.
# Iceberg advises against `hash` where one partition is hot. `none` spreads the rows by their key.
DISTRIBUTION = {"ads.events": "none", "shop.orders": "hash"}

SETTINGS = {
    "pipeline.object-reuse": "true",
    "pipeline.generic-types": "false",  # Fails rather than fall back to Kryo.
    "execution.checkpointing.interval": "1000d",  # RunFlink.java triggers them.
    "restart-strategy.type": "none",
    "rest.bind-address": "127.0.0.1",
    "rest.bind-port": "0",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    # A full collection of a large heap outlasts the default time-outs.
    "heartbeat.timeout": "10min",
    "pekko.ask.timeout": "10min",
    "state.changelog.dstl.dfs.upload.timeout": "10min",
}
BACKENDS = {
    "RocksDB": {
        "state.backend.type": "rocksdb",
        "state.backend.rocksdb.use-bloom-filter": "true",
        "execution.checkpointing.incremental": "true",
        "taskmanager.memory.managed.size": "512m",  # What Flink's shipped configuration comes to.
    },
    "heap": {
        "state.backend.type": "hashmap",
        "state.changelog.enabled": "true",  # Or else each checkpoint would write the whole state.
        "state.changelog.storage": "filesystem",
        "state.changelog.periodic-materialize.enabled": "false",  # It would fall at a random time.
    },
}
# RocksDB is for large state. With the change stream's it is slower, and needs no less memory.
BACKENDS_TO_TRY = {"ads.events": ["heap", "RocksDB"], "shop.orders": ["heap"]}
# The shipped configuration gives a TaskManager 512 MiB of heap, and here the JobManager shares it. The young
# generation is fixed, so that the rest counts as resident only once objects have been promoted into it.
BASE_HEAP_MIB = 768
YOUNG_MIB = 384
# For state on the heap: about one and a half times what a key keeps alive.
HEAP_BYTES_PER_KEY = {"ads.events": 600, "shop.orders": 120}


@dataclass(frozen=True)
class FlinkRun:
    backend: str
    warehouse: Warehouse
    heap_mib: int
    peak_mib: float
    seconds: float
    cpu_seconds: float
    pause_seconds: float


def heap_mib(stream: Stream, backend: str) -> int:
    keys = pyarrow.parquet.read_metadata(stream.data / "expected.parquet").num_rows
    return int(BASE_HEAP_MIB + (keys * HEAP_BYTES_PER_KEY[stream.table] // MIB if backend == "heap" else 0))


def run_flink(context: Context, stream: Stream, backend: str) -> FlinkRun:
    classpath = maven_classpath("flink")
    for name in ("LocalFiles", "FlinkMerges", "RunFlink"):
        classpath = compiled(name, classpath)
    properties = {"write.distribution-mode": DISTRIBUTION[stream.table]}
    trial, warehouse = (stream.new_table(context, properties) for _ in range(2))
    heap = heap_mib(stream, backend)
    with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
        settings = SETTINGS | BACKENDS[backend]
        settings |= {
            "parallelism.default": str(len(os.sched_getaffinity(0))),
            "execution.checkpointing.dir": f"file://{folder}/checkpoints",
            "state.changelog.dstl.dfs.base-path": f"file://{folder}/changelog",
        }
        file = Path(folder, "flink.properties")
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        jvm = [f"-Xms{heap}m", f"-Xmx{heap}m", f"-Xmn{YOUNG_MIB}m", "-XX:+UseParallelGC"]
        jvm += ["-XX:+ExitOnOutOfMemoryError", f"-Djava.io.tmpdir={folder}"]
        job: list[Argument] = [file, stream.table, stream.data / stream.folder, trial.path, warehouse.path]
        limit = ["timeout", "--foreground", str(TIME_LIMIT_S)]
        measured = measure([*limit, "java", *jvm, "-cp", classpath, "RunFlink", *job])
    return FlinkRun(backend, warehouse, heap, measured.peak_mib, *map(float, measured.output.split()[-3:]))


def race(report: Report, stream: Stream, calve: Ingested, peers: list[FlinkRun]) -> None:
    """The targets are judged against the first of `peers`."""
    events, own = calve.result["rows_read"], calve.measured

    def row(name: str, run: Measured | FlinkRun) -> list[object]:
        return [name, run.seconds, run.cpu_seconds, f"{events / run.seconds:,.0f}", f"{run.peak_mib:,.0f}"]

    rows = [[*row("Calve", own), "", "", "", ""]]
    for peer in peers:
        jvm = [f"{peer.heap_mib:,}", peer.pause_seconds]
        ratios = [peer.seconds / own.seconds, own.peak_mib / peer.peak_mib]
        rows.append([*row(f"Flink, {peer.backend} state", peer), *jvm, *ratios])
    report.note(f"{stream.name}: {events:,} events in {len(stream.slices)} commits.")
    header = ["Engine", "Seconds", "CPU seconds", "Events/s", "Peak MiB", "Heap MiB", "GC seconds"]
    report.table([*header, "Calve is faster by", "Calve's share of the memory"], rows)
    report.headline(stream.name, "Flink's upsert sink", peers[0].seconds / own.seconds, 10)
    report.at_most(f"{stream.name}, share of Flink's memory", own.peak_mib / peers[0].peak_mib, 0.25)


def read_seconds(jvm: Any, warehouse: Warehouse, stream: Stream) -> float:
    """Spark's best time to hash every column of every row, which also checks them."""
    spark = warehouse.attach(jvm)
    expected = spark.read.parquet(str(stream.data / "expected.parquet"))
    digest = ["count(*)", f"sum(hash({', '.join(expected.columns)}))"]
    wanted = expected.selectExpr(*digest).collect()
    seconds: list[float] = []
    while len(seconds) < READ_ROUNDS and sum(seconds) < READ_PATIENCE_S:
        start = time.perf_counter()
        found = spark.table(stream.table).selectExpr(*digest).collect()
        seconds.append(time.perf_counter() - start)
        if found != wanted:
            raise AssertionError(f"Spark reads wrong rows: {found}, not {wanted}")
    return min(seconds)


def race_reading(report: Report, jvm: Any, stream: Stream, writers: dict[str, Warehouse]) -> None:
    """Calve's table is to come first, so that Spark is warm even for a single scan of Flink's."""
    seconds = {name: read_seconds(jvm, warehouse, stream) for name, warehouse in writers.items()}
    rows = []
    for name, warehouse in writers.items():
        summary = warehouse.pyiceberg(stream.table).current_snapshot().summary
        files = [summary["total-data-files"], summary["total-delete-files"]]
        rows.append([name, *files, round(int(summary["total-files-size"]) / MIB), seconds[name]])
    report.table([f"{stream.name}, written by", "Data files", "Delete files", "MiB", "Spark's scan, s"], rows)
    report.headline(stream.name, "Flink's table, read by Spark", seconds["Flink"] / seconds["Calve"], 3)


def run(context: Context) -> Report:
    report = Report()
    report.note(
        "Flink is timed from its first event to its last commit, in a warm JVM. Of two state backends, the"
        " faster is the peer for every target. Calve's time and table include its compaction; Flink does"
        " none."
    )
    written = {}
    for stream in both_streams(context):
        calve = run_calve(context, stream)
        peers = [run_flink(context, stream, backend) for backend in BACKENDS_TO_TRY[stream.table]]
        peers.sort(key=lambda peer: peer.seconds)
        for peer in peers:
            check_peer(peer.warehouse, stream)
        race(report, stream, calve, peers)
        written[stream] = {"Calve": calve.warehouse, "Flink": peers[0].warehouse}
    with tuned_spark(context) as jvm:
        for stream, writers in written.items():
            race_reading(report, jvm, stream, writers)
    return report
