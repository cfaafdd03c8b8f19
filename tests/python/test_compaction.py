"""Compaction beside Spark's, and against real writers."""

import collections
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

MERGE_ON_READ = "--property=write.delete.mode=merge-on-read"


def append(warehouse, table, rows):
    text = "id,part\n" + "".join(f"{id_},{part}\n" for id_, part in rows)
    source = warehouse.path.parent / f"{table}-{rows[0][0]}.csv"
    source.write_text(text)
    warehouse.run("write", table, source)


def create(warehouse, table, version=2):
    schema = ["--schema=id bigint, part int", "--partition-by=part", f"--format-version={version}"]
    warehouse.run("create", table, *schema, *([MERGE_ON_READ] if version > 1 else []))


def fill(warehouse, table, version):
    """Partitions 0 and 1 get six small files, 2 gets four, and 3 one that is then half deleted."""
    create(warehouse, table, version)
    for commit, parts in enumerate([4, 3, 3, 3, 2, 2]):
        append(warehouse, table, [(commit + 6 * i, i % parts) for i in range(60)])
    if version > 1:
        warehouse.run("delete", table, "--where", "id % 7 = 0 and part < 2 or part = 3 and id < 180")


def data_files(warehouse, table):
    return [task.file for task in warehouse.pyiceberg(table).scan().plan_files()]


def ids_of(file):
    return pq.ParquetFile(file.file_path.removeprefix("file://")).read()["id"].to_pylist()


@pytest.mark.spark
@pytest.mark.parametrize(
    ("version", "flags", "arguments"),
    [
        (1, [], ""),
        (3, [], ""),
        (
            2,
            ["--where=part >= 1", "--min-input-files=3"],
            ", where => 'part >= 1', options => map('min-input-files', '3')",
        ),
        (3, ["--strategy=sort", "--sort-by=id desc"], ", strategy => 'sort', sort_order => 'id desc'"),
    ],
)
def test_it_does_what_sparks_procedure_does(warehouse, spark, version, flags, arguments):
    lineage = ", _row_id, _last_updated_sequence_number" if version == 3 else ""

    def rows(table):
        return sorted(spark.sql(f"SELECT id, part{lineage} FROM {table}").collect())

    def state(table):
        loaded = warehouse.pyiceberg(table)
        in_order = list if "sort" in arguments else sorted
        keys = ["added-data-files", "deleted-data-files", "added-records", "deleted-records", "total-records"]
        ages = f"SELECT sequence_number FROM {table}.entries WHERE status < 2 AND data_file.content = 0"
        return {
            "operations": [snapshot.summary.operation for snapshot in loaded.snapshots()],
            "summary": {key: loaded.current_snapshot().summary[key] for key in keys},
            "files": sorted(
                (file.partition[0], in_order(ids_of(file))) for file in data_files(warehouse, table)
            ),
            "ages": sorted(spark.sql(ages).collect()),
        }

    for table in ("db.calve", "db.spark"):
        fill(warehouse, table, version)
    before = rows("db.calve")
    assert warehouse.json("compact", "db.calve", *flags)["snapshots"] == 1
    spark.sql(f"CALL system.rewrite_data_files(table => 'db.spark'{arguments})").collect()
    assert state("db.calve") == state("db.spark")
    assert rows("db.calve") == before


@pytest.mark.spark
@pytest.mark.parametrize("version", [2, 3])
def test_spark_reads_merged_deletes(warehouse, spark, version):
    fill(warehouse, "db.t", 2)
    spark.sql("ALTER TABLE db.t SET TBLPROPERTIES ('write.delete.granularity' = 'partition')")
    for remainder in (1, 2):
        spark.sql(f"DELETE FROM db.t WHERE id % 11 = {remainder}")
    spark.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('format-version' = '{version}')")
    before = sorted(spark.table("db.t").collect())
    result = warehouse.json("compact", "db.t", "--deletes-only")
    assert result["data_files"] == 0
    assert sorted(spark.table("db.t").collect()) == before
    deletes = spark.sql("SELECT file_format, partition.part FROM db.t.delete_files").collect()
    if version == 2:
        assert sorted(deletes) == [("PARQUET", part) for part in range(4)]
    else:
        assert {row.file_format for row in deletes} == {"PUFFIN"}
    assert warehouse.json("compact", "db.t", "--deletes-only")["snapshots"] == 0


def test_z_order_lets_a_filter_on_either_column_skip_files(warehouse, tmp_path):
    # The columns' ranges differ by orders of magnitude, and one is skewed around zero.
    points = [(x * 10**9, (y - 50) ** 3 / 1000) for x in range(200) for y in range(200)]
    (tmp_path / "points.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    warehouse.run("write", "db.t", tmp_path / "points.csv", "--property=write.parquet.compression-codec=none")
    warehouse.run("compact", "db.t", "--strategy=zorder", "--sort-by=x, y", "--target-file-size=1000")
    table = warehouse.pyiceberg("db.t")
    files = len(table.scan().plan_files())
    assert files >= 50
    for where in ("x = 20000000000", "y = 27.0"):
        assert len(table.scan(where).plan_files()) <= files / 3, where
        assert len(table.scan(where).to_arrow()) == 200


@pytest.mark.parametrize("version", [2, 3])
def test_racing_processes_neither_lose_a_row_nor_bring_one_back(warehouse, version):
    def attempt(*arguments):
        done = subprocess.run(warehouse.command(*arguments), capture_output=True, text=True)
        assert done.returncode in (0, 3), done.stderr
        return done.returncode == 0

    def write():
        for commit in range(1, 9):
            append(warehouse, "db.t", [(100 * commit + i, i % 3) for i in range(100)])

    def delete():
        for remainder in range(8):
            while not attempt("delete", "db.t", "--where", f"id < 100 and id % 16 = {remainder}"):
                pass

    def compact(*flags):
        return sum(attempt("compact", "db.t", "--rewrite-all", *flags) for _ in range(6))

    create(warehouse, "db.t", version)
    append(warehouse, "db.t", [(i, i % 3) for i in range(100)])
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write), pool.submit(delete)]
        compactors = [
            pool.submit(compact),
            pool.submit(compact, "--strategy=sort", "--sort-by=id desc", "--partial-progress"),
        ]
        assert sum(job.result() for job in compactors) >= 6
        for job in writers:
            job.result()
    found = collections.Counter(warehouse.pyiceberg("db.t").scan().to_arrow()["id"].to_pylist())
    assert found == collections.Counter(i for i in range(900) if i >= 100 or i % 16 >= 8)
