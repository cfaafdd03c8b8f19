"""Real processes racing on one table."""

import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest


@contextmanager
def repeating(action):
    """Runs `action` again and again beside the block, and yields the list of its results."""
    stop, results = threading.Event(), []

    def loop():
        while not stop.is_set():
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(loop)
        try:
            yield results
        finally:
            stop.set()
            running.result()


def in_parallel(action, items, processes=16):
    with ThreadPoolExecutor(processes) as pool:
        return list(pool.map(action, items))


def write(warehouse, rows, *options):
    text = "".join(f"{line}\n" for line in rows)
    return warehouse.json("write", "db.t", "-", "--format", "csv", "--threads", 1, *options, stdin=text)


def column(warehouse, name):
    """As PyIceberg reads it."""
    return sorted(warehouse.pyiceberg("db.t").scan().to_arrow()[name].to_pylist())


def test_96_overwrites_of_an_hour_each_all_commit_and_readers_see_whole_hours(warehouse):
    def start(hour):
        return f"2026-01-{1 + hour // 24:02}T{hour % 24:02}"

    def rows(hour, version):
        return [f"{start(hour)}:{minute:02}:00Z,{hour},{version}" for minute in range(0, 60, 6)]

    def overwrite(hour):
        where = f"ts >= '{start(hour)}:00:00Z' and ts < '{start(hour + 1)}:00:00Z'"
        return write(warehouse, ["ts,hour,version", *rows(hour, 1)], "--mode", "overwrite", "--where", where)

    def read():
        lines = warehouse.run("scan", "db.t", "--select", "hour,version", "--format", "csv").split()[1:]
        seen = Counter(tuple(map(int, line.split(","))) for line in lines)
        assert sorted(hour for hour, _ in seen) == list(range(96))
        assert set(seen.values()) == {10}
        return sum(version for _, version in seen)

    schema = "ts timestamptz, hour int, version int"
    first = [row for hour in range(96) for row in rows(hour, 0)]
    write(warehouse, ["ts,hour,version", *first], "--schema", schema, "--partition-by", "hours(ts)")
    with repeating(read) as overwritten_hours:
        results = in_parallel(overwrite, range(96))

    assert [result["snapshots"] for result in results] == [1] * 96
    assert overwritten_hours == sorted(overwritten_hours)
    assert any(0 < count < 96 for count in overwritten_hours)
    assert column(warehouse, "version") == [1] * 960
    assert warehouse.json("orphans", "db.t", "--older-than", "now")["files"] == []


def test_of_racing_copies_of_an_epoch_one_commits(each_warehouse):
    each_warehouse.run("create", "db.t", "--schema", "id bigint")
    for epoch in range(3):
        options = ("--stream-id", "s", "--epoch", epoch)
        results = in_parallel(lambda _, e=epoch, o=options: write(each_warehouse, ["id", e], *o), range(8))
        assert sum(result["snapshots"] for result in results) == 1
    assert column(each_warehouse, "id") == [0, 1, 2]
    assert len(list(each_warehouse.path.rglob("*.parquet"))) == 3


@pytest.mark.parametrize("rounds", [8, pytest.param(60, marks=pytest.mark.deep)])
def test_expiry_and_manifest_rewrites_racing_writers_lose_and_bring_back_nothing(each_warehouse, rounds):
    """Each writer has a partition: it appends two rows, and then deletes one, in a new file."""
    warehouse = each_warehouse
    merge_often = "commit.manifest.min-count-to-merge=3"
    warehouse.run(
        "create",
        "db.t",
        "--schema",
        "id bigint, part int",
        "--partition-by",
        "part",
        "--property",
        merge_often,
    )

    def until_done(*arguments):
        """What a command reads can expire under it, and it then must fail cleanly."""
        for _ in range(100):
            done = subprocess.run(warehouse.command(*arguments), capture_output=True, text=True)
            if done.returncode != 3 and "No such file" not in done.stderr:
                break
        assert done.returncode == 0, done.stderr

    def writer(part):
        for i in range(rounds):
            key = part * 1000 + i + 1
            write(
                warehouse, ["id,part", f"{key},{part}", f"{-key},{part}"], "--stream-id", part, "--epoch", i
            )
            until_done("delete", "db.t", "--where", f"part = {part} and id < 0")
            assert (
                write(warehouse, ["id,part", f"0,{part}"], "--stream-id", part, "--epoch", i)["snapshots"]
                == 0
            )

    def expire():
        return len(warehouse.json("expire", "db.t", "--older-than", "now", "--retain-last", 4)["snapshots"])

    def rewrite_and_expire():
        until_done("rewrite-manifests", "db.t")
        return expire()

    with repeating(expire) as expired, repeating(rewrite_and_expire) as also_expired:
        in_parallel(writer, range(4))

    assert sum(expired) + sum(also_expired) > rounds
    warehouse.run("expire", "db.t", "--older-than", "now")
    assert column(warehouse, "id") == [part * 1000 + i + 1 for part in range(4) for i in range(rounds)]
    assert len(list(warehouse.path.rglob("*.parquet"))) == 4 * rounds
