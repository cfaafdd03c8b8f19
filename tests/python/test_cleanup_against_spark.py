"""Calve's cleanup and Spark's procedures, each run on the same copy of a table, leave the same."""

import json
import os
import random
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from engines import Warehouse

pytestmark = pytest.mark.spark


@pytest.fixture
def warehouse(tmp_path):
    """With the Hadoop catalog, whose whole state can be copied as files."""
    return Warehouse(tmp_path / "warehouse", "hadoop")


def metadata(warehouse):
    location = warehouse.json("describe", "db.t")["metadata_location"]
    return json.loads(Path(location.removeprefix("file:")).read_text())


def write(warehouse, key, *options):
    rows = f"id,part\n{key},{key % 3}\n{key + 300},{key % 3}\n"
    return warehouse.json("write", "db.t", "-", "--format", "csv", *options, stdin=rows)


def make_history(warehouse, version, chance):
    """Branches and tags with retentions of their own, staged and undone snapshots, and removed files."""
    properties = ["--property", "commit.manifest.min-count-to-merge=4"]
    if version > 1:
        properties += ["--property", "write.delete.mode=merge-on-read"]
    layout = ["--schema", "id bigint, part int", "--partition-by", "part", "--format-version", version]
    warehouse.run("create", "db.t", *layout, *properties)
    write(warehouse, 0, "--stream-id", "s", "--epoch", 1)
    warehouse.run("branch", "create", "db.t", "kept", "--min-snapshots-to-keep", chance.randint(2, 3))
    warehouse.run("branch", "create", "db.t", "stale", "--max-ref-age", "1ms")

    steps = ["append", "overwrite", "delete"] * 5 + ["tag", "short tag", "stage", "undo", "compact"] * 2
    chance.shuffle(steps)
    for key, step in enumerate(steps, 1):
        branch = ["--branch", chance.choice(["main", "main", "kept", "stale"])]
        if step == "append":
            write(warehouse, key, *branch)
        elif step == "overwrite":
            write(warehouse, key, "--mode", "overwrite-partitions", *branch)
        elif step == "delete":
            warehouse.run("delete", "db.t", "--where", f"id % 2 = {key % 2} and id >= 300", *branch)
        elif step.endswith("tag"):
            warehouse.run(
                "tag", "create", "db.t", f"t{key}", "--max-ref-age", "1d" if step == "tag" else "1ms"
            )
        elif step == "stage":
            write(warehouse, key, "--wap-id", key)
        elif step == "undo":
            head = metadata(warehouse)["current-snapshot-id"]
            write(warehouse, key)
            warehouse.run("rollback", "db.t", head)
        else:
            warehouse.run("compact", "db.t", "--rewrite-all")


def files(warehouse):
    """Leaves out what any commit adds, and Hadoop's checksums."""
    names = {str(path.relative_to(warehouse.path)) for path in warehouse.path.rglob("*") if path.is_file()}
    return {name for name in names if not name.endswith((".metadata.json", ".crc"))}


def state(warehouse):
    table = metadata(warehouse)
    return {
        "snapshots": {snapshot["snapshot-id"] for snapshot in table["snapshots"]},
        "log": [entry["snapshot-id"] for entry in table["snapshot-log"]],
        "refs": table["refs"],
        "files": files(warehouse),
        "rows": {
            ref: sorted(warehouse.scan("db.t", "--ref", ref)["id"].to_pylist()) for ref in table["refs"]
        },
    }


def after_each(warehouse, *actions):
    """The state after each action, all starting from the warehouse as it is. The last one's stays."""
    saved = shutil.copytree(warehouse.path, warehouse.path.with_name("saved"))
    states = []
    for action in actions:
        shutil.rmtree(warehouse.path)
        shutil.copytree(saved, warehouse.path)
        action()
        states.append(state(warehouse))
    return states


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.deep) for seed in range(3, 13))]
)
def test_expiry_keeps_the_same_snapshots_files_and_rows(warehouse, spark, seed):
    chance = random.Random(seed)
    make_history(warehouse, 1 + seed % 3, chance)
    before = state(warehouse)
    times_ms = sorted(snapshot["timestamp-ms"] for snapshot in metadata(warehouse)["snapshots"])
    cutoff_ms = chance.choice(times_ms[len(times_ms) * 2 // 3 :])
    cutoff = datetime.fromtimestamp(cutoff_ms / 1000, UTC).isoformat(timespec="milliseconds")
    count = chance.randint(1, 3)

    def by_calve():
        warehouse.run("expire", "db.t", "--older-than", cutoff, "--retain-last", count)
        read = spark.sql("SELECT id FROM db.t ORDER BY id").collect()
        assert [row.id for row in read] == before["rows"]["main"]

    arguments = f"table => 'db.t', older_than => TIMESTAMP '{cutoff}', retain_last => {count}"
    call = f"CALL system.expire_snapshots({arguments})"
    ours, theirs = after_each(warehouse, by_calve, lambda: spark.sql(call).collect())

    assert ours == theirs
    assert ours["snapshots"] < before["snapshots"]
    assert any(name.endswith(".parquet") for name in before["files"] - ours["files"])
    assert ours["rows"] == {ref: before["rows"][ref] for ref in ours["refs"]}
    assert write(warehouse, 0, "--stream-id", "s", "--epoch", 1)["snapshots"] == 0


def test_orphan_removal_deletes_the_same_files(warehouse, spark):
    make_history(warehouse, 3, random.Random(0))
    spark.sql("INSERT INTO db.t VALUES (1000, 1)")  # Java spells its paths otherwise.
    spark.sql("CALL system.compute_table_stats('db.t')").collect()
    folder = warehouse.path / "db/t"
    orphans = {"data/part=1/lost.parquet", "data/part=9/lost.parquet", "metadata/lost.avro", "notes.txt"}
    for name in [*orphans, "data/_SUCCESS", "_temporary/0/task.parquet", "../t_backup/lost.parquet"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    four_days_ago = time.time() - 4 * 86400
    for path in warehouse.path.rglob("*"):
        os.utime(path, (four_days_ago, four_days_ago))
    (folder / "data/young.parquet").write_text("x")
    before = state(warehouse)

    ours, theirs = after_each(
        warehouse,
        lambda: warehouse.run("orphans", "db.t", "--delete"),
        lambda: spark.sql("CALL system.remove_orphan_files('db.t')").collect(),
    )

    assert ours == theirs
    assert before["files"] - ours["files"] == {f"db/t/{name}" for name in orphans}
    assert ours["rows"] == before["rows"]

    # Statistics go with their snapshot.
    assert any(name.endswith(".stats") for name in files(warehouse))
    write(warehouse, 1)
    warehouse.run("expire", "db.t", "--older-than", "now")
    assert not any(name.endswith(".stats") for name in files(warehouse))


def test_each_engine_publishes_what_the_other_staged_and_only_once(warehouse, spark):
    warehouse.run("create", "db.t", "--schema", "id bigint, part int", "--property", "write.wap.enabled=true")
    write(warehouse, 1, "--wap-id", "calve")
    spark.conf.set("spark.wap.id", "spark")
    spark.sql("INSERT INTO db.t VALUES (2, 2)")
    spark.conf.unset("spark.wap.id")
    write(warehouse, 3)

    warehouse.run("publish", "db.t", "--wap-id", "spark")
    spark.sql("CALL system.publish_changes('db.t', 'calve')").collect()
    warehouse.run("rewrite-manifests", "db.t")

    assert "already been published" in warehouse.run("publish", "db.t", "--wap-id", "calve", code=2)
    with pytest.raises(Exception, match="Duplicate request to cherry pick"):
        spark.sql("CALL system.publish_changes('db.t', 'spark')").collect()
    assert [row.id for row in spark.sql("SELECT id FROM db.t ORDER BY id").collect()] == [1, 2, 3, 301, 303]
