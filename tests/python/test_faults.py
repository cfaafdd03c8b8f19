"""Whatever a real process meets, it ends in the exact table, or in a clear error that a restart mends."""

import random
import resource
import signal

import pytest
from faults import Feed, rows_of, run_with_fault, run_with_limits

LAYOUTS = {
    "v2": [],
    "v3-archive": ["--set=create.format-version=3", "--set=source.archive=done"],
    "v1": ["--set=create.format-version=1", "--set=write-mode=copy-on-write"],
}


def quick_and_deep(name, quick, deep):
    return pytest.mark.parametrize(name, [quick, pytest.param(deep, marks=pytest.mark.deep)])


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)


def ingest(feed, *flags):
    return ["ingest", feed.pipeline, "--once", *flags]


def assert_exact(warehouse, feed):
    assert rows_of(warehouse.pyiceberg(feed.table).scan().to_arrow()) == feed.rows


def assert_clear_error(done, *causes):
    last = done.stderr.splitlines()[-1]
    assert done.returncode in (1, 2, 4) and last.startswith("error: "), done
    assert any(cause in last for cause in causes), last


def assert_exact_after_cleaning_up(warehouse, feed):
    warehouse.run("expire", feed.table, "--older-than", "0s")
    warehouse.run("orphans", feed.table, "--older-than", "0s", "--delete")
    assert_exact(warehouse, feed)


@quick_and_deep("kills", 6, 60)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_kills_of_a_pipeline(each_warehouse, feed, tmp_path, layout, kills):
    steps = random.Random(f"{layout}{each_warehouse.kind}")
    arguments = ingest(feed, *LAYOUTS[layout])
    feed.add_files(2)
    while kills > 0:
        done = run_with_fault(
            each_warehouse.command(*arguments), "kill", steps.randint(1, 120), tmp_path, tmp_path
        )
        if done is None:
            feed.add_files(3)
        else:
            assert done.returncode == -signal.SIGKILL
            kills -= 1
    each_warehouse.run(*arguments)
    assert_exact_after_cleaning_up(each_warehouse, feed)


@quick_and_deep("kills", 4, 40)
@pytest.mark.parametrize("layout", ["v2", "v3-archive"])
def test_kills_of_compaction(each_warehouse, feed, tmp_path, layout, kills):
    steps = random.Random(f"{layout}{each_warehouse.kind}")
    compact = ["compact", feed.table, "--rewrite-all", "--partial-progress"]
    while kills > 0:
        if kills % 4 == 0:
            feed.add_files(1)
            each_warehouse.run(*ingest(feed, *LAYOUTS[layout], "--set=maintenance=off"))
        done = run_with_fault(
            each_warehouse.command(*compact), "kill", steps.randint(1, 70), tmp_path, tmp_path
        )
        if done is not None:
            assert done.returncode == -signal.SIGKILL
            assert rows_of(each_warehouse.scan(feed.table)) == feed.rows
            kills -= 1
    each_warehouse.run(*compact)
    assert_exact_after_cleaning_up(each_warehouse, feed)


@quick_and_deep("stride", 17, 1)
def test_a_full_disk_under_the_table(each_warehouse, feed, tmp_path, stride):
    command = each_warehouse.command(*ingest(feed))
    errors = 0
    for step in range(1, 100, stride):
        feed.add_files(1, events=30)
        done = run_with_fault(command, "full", step, each_warehouse.path, tmp_path)
        if done is not None and done.returncode != 0:
            assert_clear_error(done, "No space left on device", "disk is full")
            errors += 1
    assert errors > 3
    each_warehouse.run(*ingest(feed))
    assert_exact(each_warehouse, feed)


@pytest.mark.parametrize("step", [1, 4])
def test_a_full_disk_under_the_cache_only_warns(warehouse, feed, tmp_path, step):
    cache = tmp_path / "cache"
    cache.mkdir()
    feed.add_files(3, events=4000)
    command = warehouse.command(*ingest(feed, f"--set=cache-dir={cache}", "--set=checkpoint.rows=2000"))
    done = run_with_fault(command, "full", step, cache, tmp_path)
    assert done.returncode == 0 and "the row cache cannot grow" in done.stderr
    assert_exact(warehouse, feed)


def test_a_full_disk_under_an_index_that_must_spill(warehouse, tmp_path):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    keys, cache = 600_000, tmp_path / "cache"
    cache.mkdir()
    pq.write_table(
        pa.table({"id": pa.array(range(keys)), "total": pa.repeat(1, keys)}), tmp_path / "all.parquet"
    )
    warehouse.run("write", "db.t", tmp_path / "all.parquet")
    (tmp_path / "few.csv").write_text(f"id,total\n0,10\n{keys - 1},10\n")
    (tmp_path / "p.yaml").write_text(
        "name: p\ntable: db.t\nkey: [id]\nmerge: {total: sum}\nsource: {path: few.csv}\n"
        "memory: 64MiB\ncache-dir: cache\nmaintenance: off\n"
    )
    arguments = ["ingest", tmp_path / "p.yaml", "--once"]
    done = run_with_fault(warehouse.command(*arguments), "full", 1, cache, tmp_path)
    assert_clear_error(done, "No space left on device")
    assert str(cache) in done.stderr
    warehouse.run(*arguments)
    table = warehouse.pyiceberg("db.t").scan().to_arrow()
    assert (len(table), pc.sum(table["total"]).as_py()) == (keys, keys + 20)


@pytest.mark.parametrize("locked", ["data", "metadata", "everything", "source"])
def test_a_read_only_folder(each_warehouse, feed, locked):
    arguments = ingest(feed, "--set=source.archive=done")
    feed.add_files(1)
    each_warehouse.run(*arguments)
    feed.add_files(2)
    if locked in ("data", "metadata"):
        (top,) = each_warehouse.path.glob(f"*/t/{locked}")
    else:
        top = feed.inbox if locked == "source" else each_warehouse.path
    modes = {path: path.stat().st_mode for path in [top, *top.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        done = run_with_limits(each_warehouse.command(*arguments), {})
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert_clear_error(done, "Permission denied")
    assert str(top) in done.stderr
    each_warehouse.run(*arguments)
    assert_exact(each_warehouse, feed)


@quick_and_deep("limits", [5, 7, 9, 12, 32], range(4, 33))
def test_few_descriptors(each_warehouse, feed, limits):
    failed = []
    for limit in limits:
        feed.add_files(1)
        done = run_with_limits(each_warehouse.command(*ingest(feed)), {resource.RLIMIT_NOFILE: limit})
        if done.returncode != 0:
            assert_clear_error(done, "Too many open files")
            failed.append(limit)
    assert 5 in failed and 32 not in failed
    assert_exact(each_warehouse, feed)


def test_a_clock_that_jumps_back(each_warehouse, feed, tmp_path):
    arguments = ingest(feed, "--set=create.properties.history.expire.max-snapshot-age-ms=3600000")
    for step in (60, 1, 35):
        feed.add_files(3)
        assert (
            run_with_fault(each_warehouse.command(*arguments), "clock", step, tmp_path, tmp_path).returncode
            == 0
        )
    # With the right time again, nothing that was just written may look a day old.
    snapshots = each_warehouse.pyiceberg(feed.table).snapshots()
    each_warehouse.run("expire", feed.table)
    metadata = each_warehouse.pyiceberg(feed.table).metadata
    assert metadata.snapshots == snapshots
    for log in (metadata.snapshots, metadata.snapshot_log, metadata.metadata_log):
        times = [entry.timestamp_ms for entry in log]
        assert times == sorted(times) and times[-1] <= metadata.last_updated_ms
    assert_exact(each_warehouse, feed)
