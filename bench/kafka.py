"""The ad stream from a real broker: its cost beside the file source's, and how soon it is readable."""

import json
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np
import streams
from harness import Context, Report
from servers.kafka import Kafka
from services import Service
from streams import AD_PIPELINE, AD_TABLE, Ingested

HOURS = 6
PARTITIONS = 4
ROUNDS = 3
CHECKPOINT_ROWS = 200_000
RATE = 50_000
STEADY_SECONDS = 40
TICKS_PER_SECOND = 100


def events_of(data: Path) -> list[bytes]:
    return [line for file in sorted((data / "events").iterdir()) for line in file.read_bytes().splitlines()]


def source(kafka: Kafka, topic: str) -> str:
    return "source=" + json.dumps({"type": "kafka", "brokers": kafka.brokers, "topics": [topic]})


def request_of(event: bytes) -> bytes:
    """The message's key. The id is an event's first member."""
    return event.split(b'"', 4)[3]


def measure_cost(context: Context, report: Report, kafka: Kafka, data: Path, events: list[bytes]) -> None:
    kafka.create_topic("backlog", PARTITIONS)
    producer = kafka.producer(linger_ms=50, queue_buffering_max_messages=0)
    for event in events:
        producer.produce("backlog", event, request_of(event))
    if producer.flush(600) != 0:
        raise RuntimeError("the broker did not take the events")

    limits = ["checkpoint.files=", f"checkpoint.rows={CHECKPOINT_ROWS}"]
    runs: dict[str, list[Ingested]] = {"Files": [], "Kafka": []}
    for _ in range(ROUNDS):
        runs["Files"].append(streams.ingest(context, AD_PIPELINE, data, *limits))
        runs["Kafka"].append(streams.ingest(context, AD_PIPELINE, data, *limits, source(kafka, "backlog")))
    middle = {
        name: sorted(done, key=lambda r: r.measured.cpu_seconds)[ROUNDS // 2] for name, done in runs.items()
    }
    for done in middle.values():
        streams.check_with_calve(done.warehouse, AD_TABLE, data)
    report.note(
        f"{len(events):,} JSON events, upserted and joined in checkpoints of {CHECKPOINT_ROWS:,}; "
        f"in Kafka keyed, uncompressed and in {PARTITIONS} partitions. "
        f"The median of {ROUNDS} runs. CPU is Calve's alone."
    )
    report.table(streams.RUN_COLUMNS, [done.row(name) for name, done in middle.items()])
    ratio = middle["Files"].measured.cpu_seconds / middle["Kafka"].measured.cpu_seconds
    report.at_least("Events per CPU second from Kafka, as a share of the file source's", ratio, 0.6)


def measure_freshness(
    context: Context, report: Report, kafka: Kafka, data: Path, events: list[bytes]
) -> None:
    kafka.create_topic("live", PARTITIONS)
    warehouse = context.warehouse()
    producer = kafka.producer(queue_buffering_max_messages=0)
    events = events[: RATE * STEADY_SECONDS]
    per_tick = RATE // TICKS_PER_SECOND
    # When each message was due, by partition and offset. A producer that falls behind counts against Calve.
    due: list[list[float]] = [[] for _ in range(PARTITIONS)]
    settings = ["checkpoint.files=", "checkpoint.every=1s", source(kafka, "live")]
    with Service(warehouse, AD_PIPELINE, *settings, env={"DATA": str(data)}) as service:
        service.until_healthy()
        start = time.time()
        for first in range(0, len(events), per_tick):
            moment = start + first / RATE
            time.sleep(max(0.0, moment - time.time()))
            for event in events[first : first + per_tick]:
                key = request_of(event)
                partition = key[0] % PARTITIONS
                producer.produce("live", event, key, partition)
                due[partition].append(moment)
        rate = len(events) / (time.time() - start)
        producer.flush(600)
        service.until_read(len(events))
        service.stop()
        # A checkpoint is logged after its commit, and its snapshot tells which offsets that made readable.
        readable = {e["checkpoint"]["epoch"]: e["time"] for e in service.log() if "checkpoint" in e}

    table = warehouse.pyiceberg(AD_TABLE)
    delays: list[float] = []
    passed = [0] * PARTITIONS
    for snapshot in sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number):
        if cursor := snapshot.summary["calve.cursor.ad-events"]:
            when = datetime.fromisoformat(readable[int(snapshot.summary["calve.epoch"])]).timestamp()
            offsets = json.loads(cursor.split(":", 2)[2])["topics"]["live"]["offsets"]
            for partition, (begin, end) in enumerate(zip(passed, offsets, strict=True)):
                delays += [when - moment for moment in due[partition][begin:end]]
            passed = offsets
    rows = int(warehouse.run("scan", AD_TABLE, "--count"))
    if len(delays) != len(events) or rows != len(set(map(request_of, events))):
        raise AssertionError(f"{len(delays)} of {len(events)} events were committed, as {rows} rows")

    slowest = float(np.percentile(delays, 99))
    report.note("The same pipeline with `every: 1s` and its maintenance, beside the broker and the producer.")
    report.table(
        ["Events", "Events/s", "Checkpoints", "Median s", "99% s", "Most s"],
        [[len(events), round(rate), len(readable), median(delays), slowest, max(delays)]],
    )
    report.at_most(f"Seconds until 99% of {RATE:,} events a second are readable", slowest, 3)


def run(context: Context) -> Report:
    report = Report()
    data = streams.ad_stream(context, HOURS)
    events = events_of(data)
    with Kafka(context.scratch / "kafka", is_measured=True) as kafka:
        measure_cost(context, report, kafka, data, events)
        measure_freshness(context, report, kafka, data, events)
    return report
