"""Calve's Spark writer on two executor processes, with Java Iceberg reading the result.

A Python process has one Spark, and the `jvm` fixture has no executors. So these tests run in a child process.
"""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import pytest
from engines import Warehouse, start_spark
from harness import WORKLOADS
from streams import check_rows

import calve

pytestmark = pytest.mark.spark

BODIES = {}
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC"


def start_cluster(scratch):
    import pyspark

    global CLUSTER
    # Executors write their logs under SPARK_HOME.
    for name in ("bin", "jars", "python"):
        (scratch / name).symlink_to(Path(pyspark.__file__).parent / name)
    os.environ |= {"SPARK_HOME": str(scratch), "SPARK_SCALA_VERSION": "2.13"}
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.executor.extraClassPath": f"{os.environ['CALVE_SPARK_JARS']}/*",
        "spark.driver.extraJavaOptions": QUICK_START,
        "spark.executor.extraJavaOptions": QUICK_START,
        "spark.network.timeout": "600s",
        "spark.python.authenticate.socketTimeout": "300s",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.locality.wait": "0",
        "spark.task.maxFailures": "2",
    }
    CLUSTER = start_spark(scratch, **settings)
    wait_until(lambda: CLUSTER.sparkContext._jsc.sc().getExecutorIds().size() == 2)


def stop_cluster():
    CLUSTER.stop()


def run_body(name, folder):
    warehouse = Warehouse(folder / "warehouse")
    try:
        BODIES[name](warehouse.attach(CLUSTER), calve.Catalog(warehouse.path), folder)
    except Exception as error:  # Spark's exceptions cannot be pickled.
        raise AssertionError(str(error)[:3000]) from error


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(start_cluster, tmp_path_factory.mktemp("cluster")).result()
        yield process
        process.submit(stop_cluster).result()


def on_cluster(body):
    BODIES[body.__name__] = body
    return lambda driver, tmp_path: driver.submit(run_body, body.__name__, tmp_path).result()


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def expect(found, wanted):
    assert found == wanted, f"{found} is not {wanted}"


def fails_with(message, action):
    try:
        action()
    except Exception as error:
        assert message in str(error), str(error)
    else:
        raise AssertionError(f"no failure with {message!r}")


def java_reads(spark, query):
    return sorted(map(tuple, spark.sql(query).collect()))


def to_calve(writer, folder, **options):
    options = {key.replace("_", "-"): value for key, value in options.items()}
    return writer.format("calve").options(warehouse=str(folder / "warehouse"), table="db.t", **options)


def orphans(table):
    return table.orphans(older_than="now").files


@on_cluster
def test_each_batch_mode(spark, catalog, folder):
    def write(first, end, mode="append", **options):
        frame = spark.range(first, end, numPartitions=2).selectExpr("id", "int(id % 3) part")
        to_calve(frame.write, folder, **options).mode(mode).save()

    def ids(where="true", version=""):
        return [id for (id,) in java_reads(spark, f"SELECT id FROM db.t {version} WHERE {where}")]

    write(0, 6, partition_by="part")
    write(9, 10, "overwrite", where="part = 0")
    write(10, 11, "overwrite", overwrite_mode="dynamic")
    write(20, 21, branch="side")
    write(30, 31, wap_id="audit")
    expect(ids(), [2, 5, 9, 10])
    expect(ids("part = 2", "VERSION AS OF 'side'"), [2, 5, 20])
    table = catalog.load_table("db.t")
    table.publish("audit")

    options = f"warehouse = '{folder}/warehouse', table = 'db.t'"
    spark.sql(f"CREATE TABLE spark_catalog.default.sink USING calve OPTIONS ({options})")
    spark.sql(f"INSERT INTO spark_catalog.default.sink WITH ({options}) VALUES (40, 1)")
    expect(ids(), [2, 5, 9, 10, 30, 40])
    spark.sql(f"INSERT OVERWRITE spark_catalog.default.sink WITH ({options}) VALUES (50, 2)")
    expect(ids(), [50])
    expect(orphans(table), [])
    fails_with("did you mean 'branch'", lambda: write(0, 1, brunch="side"))
    fails_with("distribute_by_key", lambda: write(0, 1, upsert=True, key="id"))


@on_cluster
def test_a_hot_partition_is_shared_and_a_cold_one_is_not(spark, catalog, folder):
    from calve.spark import distribute

    table = catalog.create_table("db.t", "id bigint, k bigint, text string", partition_by="bucket(64, k)")
    frame = spark.range(50_000, numPartitions=2).selectExpr(
        "id", "if(id < 90, id % 3, 7) k", "repeat('x', 1000) text"
    )
    to_calve(distribute(frame, table).write, folder).mode("append").save()
    table.refresh()
    expect(
        sorted((part.rows, part.data_files) for part in table.health().partitions),
        [(30, 1)] * 3 + [(49_910, 2)],
    )
    expect(java_reads(spark, "SELECT count(DISTINCT id), count(*) FROM db.t WHERE k = 7"), [(49_910, 49_910)])


@on_cluster
def test_an_overwrite_follows_the_sessions_mode(spark, catalog, folder):
    def overwrite(id, part, **options):
        frame = spark.sql(f"SELECT {id}L id, '{part}' part")
        to_calve(frame.write, folder, **options).mode("overwrite").save()
        return ids()

    def ids():
        return [id for (id,) in java_reads(spark, "SELECT id FROM db.t")]

    catalog.write(
        "db.t", duckdb.sql("FROM (VALUES (1::long, 'a'), (2, 'b')) t(id, part)"), partition_by="part"
    )
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "DYNAMIC")
    expect(overwrite(3, "b"), [1, 3])
    to_calve(spark.sql("SELECT 0L id, 'a' part WHERE false").write, folder).mode("overwrite").save()
    options = f"warehouse = '{folder}/warehouse', table = 'db.t'"
    spark.sql(f"CREATE TABLE spark_catalog.default.dynamic_sink USING calve OPTIONS ({options})")
    insert = f"INSERT OVERWRITE spark_catalog.default.dynamic_sink WITH ({options}) VALUES (4L, 'b')"
    fails_with("does not support dynamic overwrite", lambda: spark.sql(insert))
    expect(ids(), [1, 3])
    expect(overwrite(5, "b", overwrite_mode="static"), [5])
    expect(overwrite(6, "a", where="true"), [6])
    spark.conf.unset("spark.sql.sources.partitionOverwriteMode")
    expect(overwrite(7, "b"), [7])


@on_cluster
def test_a_session_that_audits_its_writes_does_not_write_to_main(spark, catalog, folder):
    from calve.spark import upsert

    table = catalog.create_table(
        "db.t", "id bigint not null", key="id", properties={"write.wap.enabled": "true"}
    )
    spark.conf.set("spark.wap.branch", "audit")
    frame = spark.range(1, numPartitions=1)
    fails_with("spark.wap.branch", to_calve(frame.write, folder).mode("append").save)
    fails_with("spark.wap.branch", lambda: upsert(frame, table))
    to_calve(frame.write, folder, branch="audit").mode("append").save()
    table.refresh()
    expect((table.count(), table.count(ref="audit")), (0, 1))


@on_cluster
def test_a_failed_job_removes_its_files(spark, catalog, folder):
    table = catalog.create_table("db.t", "id bigint not null, part int", partition_by="part")
    tracker = spark.sparkContext.statusTracker()
    gate = folder / "others-are-done"

    def hold_back_the_bad_row(batches):
        for batch in batches:
            while batch["id"].null_count and not gate.exists():
                time.sleep(0.05)
            yield batch

    def finished_tasks():
        stages = map(tracker.getStageInfo, tracker.getActiveStageIds())
        return sum(stage.numCompletedTasks for stage in stages if stage)

    def open_gate():
        try:
            wait_until(lambda: finished_tasks() == 2)
        finally:
            gate.touch()

    # A task that is still running when the job fails leaves its file to `orphans`.
    frame = spark.range(3, numPartitions=3).selectExpr("nullif(id, 2) id", "int(id) part")
    frame = frame.mapInArrow(hold_back_the_bad_row, frame.schema)
    threading.Thread(target=open_gate, daemon=True).start()
    fails_with("'id'", to_calve(frame.write, folder).mode("append").save)
    expect((table.describe().snapshot_id, orphans(table)), (None, []))
    assert (folder / "warehouse/db/t/data/part=0").exists()


@on_cluster
def test_a_stream_that_restarts_commits_each_batch_once(spark, catalog, folder):
    def run(checkpoint, query=lambda rows: rows, mode="append"):
        rows = query(spark.readStream.schema("id bigint").json(str(folder / "in")))
        writer = to_calve(rows.writeStream, folder, checkpointLocation=str(folder / checkpoint))
        writer.outputMode(mode).trigger(availableNow=True).start().awaitTermination()
        return [id for (id,) in java_reads(spark, "SELECT id FROM db.t")]

    (folder / "in").mkdir()
    (folder / "in/1.json").write_text('{"id": 1}')
    expect(run("first"), [1])
    # As after a crash between Calve's commit and Spark's own.
    shutil.rmtree(folder / "first/commits")
    (folder / "in/2.json").write_text('{"id": 2}')
    expect(run("first"), [1, 2])
    table = catalog.load_table("db.t")
    summary = table.describe().snapshot_summary
    expect(
        (summary["calve.stream-id"], summary["calve.epoch"]),
        (json.loads((folder / "first/metadata").read_text())["id"], "1"),
    )
    # A new checkpoint starts at batch 0 again, which must not be taken for a replay.
    expect(run("second", lambda rows: rows.selectExpr("sum(id) id"), "complete"), [3])
    expect(orphans(table), [])


def generate(workload, folder, *options):
    subprocess.run(
        [sys.executable, WORKLOADS / f"{workload}.py", *options, folder], check=True, capture_output=True
    )


def create_as_the_pipeline_does(workload, catalog, folder, format_version):
    (folder / "empty").mkdir()
    settings = {"source.path": folder / "empty", "table": "db.t", "create.format-version": format_version}
    os.environ["DATA"] = str(folder)
    catalog.ingest(WORKLOADS / f"{workload}.yaml", once=True, set=settings)
    return catalog.load_table("db.t")


def check_with_java(spark, folder):
    check_rows(duckdb.from_arrow(spark.table("db.t").toArrow()), folder)


@on_cluster
def test_the_ad_stream_is_exact_through_upserts_and_compaction(spark, catalog, folder):
    from calve.spark import compact, upsert

    generate("adstream", folder, "--hours=2", "--per-hour=4000", "--update-rate=0.5")
    table = create_as_the_pipeline_does("adstream", catalog, folder, 3)
    ads = spark.read.csv(
        str(folder / "ads.csv"), "ad_id bigint, campaign_id bigint, advertiser string", header=True
    )
    schema = spark.table("db.t").drop("campaign_id", "advertiser").schema
    rules = {
        "default": "last-non-null",
        "impression_time": "min",
        "click_time": "max",
        "conversion_time": "max",
    }
    slices = sorted(map(str, (folder / "events").iterdir()))

    def apply(epoch):
        events = spark.read.json(slices[2 * epoch : 2 * epoch + 2], schema).join(
            ads.hint("broadcast"), "ad_id", "left"
        )
        return upsert(events, table, merge=rules, stream_id="ads", epoch=epoch)

    results = [apply(epoch) for epoch in (0, 1, 2, 1)]
    expect(
        [(each.skipped, each.rows_deleted > 0) for each in results],
        [(False, False), (False, True), (False, True), (True, False)],
    )
    vectors = "SELECT count(*) - count(DISTINCT referenced_data_file), count(*) > 0 FROM db.t.delete_files"
    expect(java_reads(spark, vectors), [(0, True)])
    check_with_java(spark, folder)
    expect(compact(spark, table, rewrite_all=True).data_files, 2)
    check_with_java(spark, folder)
    expect(orphans(table), [])


@on_cluster
def test_the_change_stream_is_exact_through_streaming_upserts(spark, catalog, folder):
    from calve.spark import distribute_by_key, upsert

    generate("orders_cdc", folder, "--slices=4", "--per-slice=3000")
    table = create_as_the_pipeline_does("orders_cdc", catalog, folder, 2)
    (folder / "in").mkdir()
    row = spark.table("db.t").schema.simpleString()
    changes = (
        spark.readStream.schema(f"before {row}, after {row}, op string, ts_ms bigint")
        .option("maxFilesPerTrigger", 1)
        .json(str(folder / "in"))
        .selectExpr("coalesce(after, before) row", "op = 'd' _deleted", "ts_ms")
        .select("row.*", "_deleted", "ts_ms")
    )
    slices = sorted((folder / "changes").iterdir())

    def run(writer, files):
        for path in files:
            os.utime(path.rename(folder / "in" / path.name), (slices.index(path),) * 2)
        writer.option("checkpointLocation", str(folder / "checkpoint")).trigger(
            availableNow=True
        ).start().awaitTermination()

    run(
        to_calve(distribute_by_key(changes, table, sequence="ts_ms").writeStream, folder, upsert=True),
        slices[:3],
    )
    # The other way goes on from the same checkpoint, and must know the batch that it is given again.
    for path in (folder / "checkpoint/commits").glob("*2*"):
        path.unlink()
    results = []
    run(
        changes.writeStream.foreachBatch(
            lambda rows, batch: results.append(upsert(rows, table, sequence="ts_ms", epoch=batch))
        ),
        slices[3:],
    )
    expect([each.skipped for each in results], [True, False])
    check_with_java(spark, folder)
    expect(orphans(table), [])


@on_cluster
def test_an_upsert_runs_again_after_a_conflict_and_refuses_a_second_shuffle(spark, catalog, folder):
    from calve.spark import distribute_by_key, upsert

    table = catalog.create_table(
        "db.t", "id bigint not null, n bigint", key="id", partition_by="bucket(2, id)"
    )
    commit, rivals = table.commit_tasks, [duckdb.sql("SELECT 1 id, 100 n")]

    def commit_after_a_rival(*arguments, **keywords):
        while rivals:
            catalog.write("db.t", rivals.pop())
        return commit(*arguments, **keywords)

    table.commit_tasks = commit_after_a_rival
    frame = spark.range(8, numPartitions=2).selectExpr("id % 4 id", "id n")
    upsert(frame, table, merge={"n": "sum"})
    expect(java_reads(spark, "SELECT * FROM db.t"), [(0, 4), (1, 106), (2, 8), (3, 10)])
    expect(orphans(table), [])
    shuffled = distribute_by_key(frame, table).repartition(1)
    fails_with("must be the last step", to_calve(shuffled.write, folder, upsert=True).mode("append").save)
    fails_with("cast it first", lambda: upsert(frame.selectExpr("string(id) id"), table))


@on_cluster
def test_an_upsert_keeps_the_columns_that_its_frame_lacks(spark, catalog, folder):
    from calve.spark import upsert

    table = catalog.create_table(
        "db.t", "id bigint not null, name string, n bigint", key="id", partition_by="name"
    )
    catalog.write("db.t", duckdb.sql("SELECT * FROM (VALUES (1, 'bolt', 5), (2, 'nut', 9)) t(id, name, n)"))
    upsert(spark.sql("SELECT * FROM VALUES (1L, 4L), (3L, 7L) t(id, n)"), table)
    expect(java_reads(spark, "SELECT * FROM db.t"), [(1, "bolt", 4), (2, "nut", 9), (3, None, 7)])


@on_cluster
def test_killing_an_executor_in_mid_write_doubles_no_row(spark, catalog, folder):
    table = catalog.create_table("db.t", "id bigint, part int", partition_by="part")
    stalled, rows = folder / "stalled", 2_000_000

    def stall_once(batches):
        from pyspark import TaskContext

        yield from batches
        if (TaskContext.get().partitionId(), TaskContext.get().attemptNumber()) == (0, 0):
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
            executor = daemon.rpartition(")")[2].split()[1]
            stalled.with_suffix(".tmp").write_text(executor)
            stalled.with_suffix(".tmp").rename(stalled)
            while os.path.exists(f"/proc/{executor}"):
                time.sleep(0.1)

    frame = spark.range(rows, numPartitions=2).selectExpr("id", f"int(id * 2 / {rows}) part")
    small_files = {"write.target-file-size-bytes": 100_000, "write.parquet.row-group-size-bytes": 50_000}
    writer = to_calve(frame.mapInArrow(stall_once, frame.schema).write, folder, memory="64MiB", **small_files)

    def kill():
        wait_until(lambda: stalled.exists() and any(folder.glob("warehouse/db/t/data/part=0/*.parquet")))
        executor = int(stalled.read_text())
        command = Path(f"/proc/{executor}/cmdline").read_text()
        assert "CoarseGrainedExecutorBackend" in command and application in command
        os.kill(executor, signal.SIGKILL)

    application = spark.sparkContext.applicationId
    threading.Thread(target=kill, daemon=True).start()
    writer.mode("append").save()
    totals = "SELECT count(*), sum(id), sum(id * id) FROM db.t"
    expect(java_reads(spark, totals), [(rows, sum(range(rows)), sum(n * n for n in range(rows)))])
    table.refresh()
    assert orphans(table), "the dead attempt had written nothing"
