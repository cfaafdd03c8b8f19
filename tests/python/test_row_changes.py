"""PyIceberg and Spark read what delete and update leave, and Calve reads what Spark's leave."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 3000
LINEAGE = ["id", "n", "_row_id", "_last_updated_sequence_number"]


def create(warehouse, tmp_path, version, mode, *properties):
    options = [f"--property=write.{operation}.mode={mode}" for operation in ("delete", "update")]
    options += [f"--property={setting}" for setting in properties]
    schema = "id bigint, part string, n bigint"
    warehouse.run(
        "create", "db.t", "--schema", schema, "--partition-by=part", f"--format-version={version}", *options
    )
    rows = [{"id": i, "part": [None, "a/b", "c"][i % 3], "n": 0} for i in range(ROWS)]
    for half in (rows[: ROWS // 2], rows[ROWS // 2 :]):
        pq.write_table(pa.Table.from_pylist(half), tmp_path / "in.parquet")
        warehouse.run("write", "db.t", tmp_path / "in.parquet")
    return rows


def change(warehouse, rows):
    """Gives the rows that must be left."""
    warehouse.run("delete", "db.t", "--where", "id % 5 = 0")
    warehouse.run("update", "db.t", "--set", "n = id * 2", "--set", "part = 'c'", "--where", "id % 7 = 0")
    warehouse.run("delete", "db.t", "--where", "id % 11 = 0 or (part = 'a/b' and id >= 1500)")
    rows = [row | {"n": row["id"] * 2, "part": "c"} if row["id"] % 7 == 0 else row for row in rows]
    return [r for r in rows if r["id"] % 5 and r["id"] % 11 and not (r["part"] == "a/b" and r["id"] >= 1500)]


def by_id(table):
    return table.sort_by("id").to_pylist()


CASES = [
    (1, "copy-on-write", "file"),
    (2, "merge-on-read", "file"),
    (2, "merge-on-read", "partition"),
    (3, "copy-on-write", "file"),
    (3, "merge-on-read", "file"),
]


@pytest.mark.parametrize(("version", "mode", "granularity"), CASES)
def test_pyiceberg_reads_changes(warehouse, tmp_path, version, mode, granularity):
    left = change(
        warehouse, create(warehouse, tmp_path, version, mode, f"write.delete.granularity={granularity}")
    )
    table = warehouse.pyiceberg("db.t")
    assert by_id(warehouse.scan("db.t")) == left
    assert by_id(table.scan().to_arrow()) == left
    assert by_id(table.scan("part = 'c' and n > 0").to_arrow()) == [row for row in left if row["n"] > 0]


@pytest.mark.spark
@pytest.mark.parametrize(("version", "mode", "granularity"), CASES[1:])
def test_spark_reads_changes_and_builds_on_them(warehouse, spark, tmp_path, version, mode, granularity):
    rows = create(warehouse, tmp_path, version, mode, f"write.delete.granularity={granularity}")
    first_ids = {
        row["id"]: row["_row_id"] for row in warehouse.scan("db.t", "--select=id,_row_id").to_pylist()
    }
    left = change(warehouse, rows)
    assert by_id(spark.sql("SELECT * FROM db.t").toArrow()) == left

    spark.sql("UPDATE db.t SET n = -1 WHERE id % 13 = 0")
    warehouse.run("delete", "db.t", "--where", "id % 17 = 0")
    left = [row | {"n": -1} if row["id"] % 13 == 0 else row for row in left if row["id"] % 17]
    assert by_id(warehouse.scan("db.t")) == left
    assert by_id(spark.sql("SELECT * FROM db.t WHERE n <> 0").toArrow()) == [row for row in left if row["n"]]
    if version < 3:
        return

    def last_change(key):
        return 6 if key % 13 == 0 else 4 if key % 7 == 0 else 1 if key < ROWS // 2 else 2

    lineage = [
        dict(zip(LINEAGE, (r["id"], r["n"], first_ids[r["id"]], last_change(r["id"])), strict=True))
        for r in left
    ]
    assert sorted(first_ids.values()) == list(range(ROWS))
    assert by_id(warehouse.scan("db.t", "--select", ",".join(LINEAGE))) == lineage
    assert by_id(spark.sql(f"SELECT {', '.join(LINEAGE)} FROM db.t").toArrow()) == lineage
