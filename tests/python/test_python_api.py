"""The Python package, as it is bundled for the wheel, with PyIceberg as the judge."""

import inspect
import os
import pickle
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import calve

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def catalog(warehouse):
    return calve.Catalog(warehouse.path)


@pytest.fixture
def table(catalog):
    table = catalog.create_table(
        "db.t", "id bigint not null, part string, n bigint", partition_by="part", key="id"
    )
    table.write(rows((1, "a", 10), (2, "b", 20)))
    return table


def rows(*values):
    return pa.Table.from_pylist([dict(zip(["id", "part", "n"], row, strict=True)) for row in values])


def judged(warehouse, name="db.t", **scan):
    found = warehouse.pyiceberg(name).scan(**scan).to_arrow().to_pylist()
    return sorted(tuple(row.values()) for row in found)


def reader(batches):
    return pa.RecordBatchReader.from_batches(rows((1, "a", 1)).schema, batches)


def python(code, *arguments, **options):
    command = [sys.executable, "-c", inspect.cleandoc(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


TYPED = {
    "id": [1, 2],
    "name": ["a string of more than twelve bytes", None],
    "at": [datetime(2026, 1, 1, tzinfo=UTC), datetime(1969, 12, 31, 23, tzinfo=UTC)],
    "day": [date(2026, 1, 31), None],
    "price": [Decimal("1.50"), Decimal("-2.25")],
    "tags": [["x", "y"], None],
}


@pytest.mark.parametrize(
    "make",
    [pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame, lambda data: duckdb.from_arrow(pa.table(data))],
    ids=["pyarrow", "batch", "pandas", "polars", "duckdb"],
)
def test_a_frame_of_each_library_becomes_a_table(catalog, warehouse, make):
    result = catalog.write("db.t", make(TYPED), partition_by=["days(at)", "bucket(4, id)"])
    assert (result.rows_written, result.data_files, result.snapshots) == (2, 2, 1)
    expected = list(zip(*TYPED.values(), strict=True))
    assert judged(warehouse) == expected
    assert judged(warehouse, row_filter="at < '2000-01-01T00:00:00+00:00'") == expected[1:]


def test_of_a_pandas_index_only_named_levels_are_columns(catalog, warehouse):
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "kind": pd.Categorical(["a", "b", "a", "a"])})
    catalog.write("db.t", frame[frame.kind == "a"])
    catalog.write("db.t", frame[frame.kind == "b"].set_index("id"))
    assert judged(warehouse) == [(1, "a"), (2, "b"), (3, "a"), (4, "a")]


def test_a_scan_goes_to_each_library_again_and_again_and_keeps_its_state(table):
    scan = table.scan("id > 0", select=["id", "n"])
    table.write(rows((3, "a", None)))
    assert duckdb.sql("SELECT sum(a.n), count(*) FROM scan a JOIN scan b USING (id)").fetchall() == [(30, 2)]
    assert sorted(scan.to_polars()["id"]) == sorted(scan.to_arrow()["id"].to_pylist()) == [1, 2]
    assert str(table.scan().to_pandas()["n"].dtype) == "int64[pyarrow]"
    assert table.scan("id = 3").to_text("csv") == "id,part,n\n3,a,\n"
    assert table.scan("false").to_arrow().column_names == ["id", "part", "n"]


def test_a_query_of_a_table_is_written_back_to_it(table, warehouse):
    scan = table.scan()  # noqa: F841
    table.write(duckdb.sql("SELECT id + 10 AS id, part, n FROM scan"))
    assert [row[0] for row in judged(warehouse)] == [1, 2, 11, 12]


def test_input_is_not_copied_on_its_way_in(catalog):
    """A copy would let go of the producer's buffer before the next batch is asked for."""
    held = []

    def batches():
        before = pa.total_allocated_bytes()
        yield pa.record_batch({"id": pa.array(range(10_000), pa.int64())})
        yield pa.record_batch({"id": [-1]})
        held.append(pa.total_allocated_bytes() - before)

    data = pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())
    catalog.write("db.t", data, mode="upsert", key="id")
    assert held[0] >= 80_000


def test_files_are_read_with_their_options(catalog, warehouse, tmp_path):
    (tmp_path / "é.csv").write_text("id;day\n1;02/01/2026\n")
    catalog.write("db.t", [tmp_path / "é.csv"], schema="id int, day date", date_format="%d/%m/%Y")
    assert judged(warehouse) == [(1, date(2026, 1, 2))]
    assert catalog.create_table_like("db.u", pa.table({"k": [uuid.uuid4().hex]}), key="k").describe().key == [
        "k"
    ]


def test_write_modes_and_row_changes(table, warehouse):
    table.write(rows((3, "a", 30)), mode="overwrite", where="part = 'a'")
    table.write(rows((4, "b", 40), (5, "b", 50), (6, "b", 60)), mode="overwrite-partitions")
    assert table.update({"n": "n + 1"}, "id = 3").rows_deleted == 1
    table.delete_where("id = 4")
    table.row_delta(rows((7, "c", 70)), table.scan("id = 5", select=["_file", "_pos"]))
    assert judged(warehouse) == [(3, "a", 31), (6, "b", 60), (7, "c", 70)]
    assert table.write(rows((8, "c", 0)), stream_id="s", epoch=0).snapshots == 1
    assert table.write(rows((8, "c", 0)), stream_id="s", epoch=0).skipped
    table.write(pa.table({"id": [9], "note": ["new"]}), merge_schema=True, snapshot_properties={"by": 7})
    assert (table.describe().columns[-1].name, table.describe().snapshot_summary["by"]) == ("note", "7")


def test_upserts_merge_and_delete(catalog, warehouse):
    table = catalog.create_table("db.t", "id bigint, part string not null, n bigint", key="id")
    table.upsert(rows((1, "a", 1), (2, "b", 2), (3, "c", 3)))
    changes = rows((1, "z", 5), (2, None, None), (3, None, None), (3, "again", 7))
    table.upsert(changes.append_column("_deleted", [[None, True, True, False]]), merge={"n": "sum"})
    assert judged(warehouse) == [(1, "z", 6), (3, "again", 7)]
    with pytest.raises(calve.BadInputError, match="required column 'part'"):
        table.upsert(changes.append_column("_deleted", [[False] * 4]))

    table.alter("ADD COLUMN gone boolean")
    table.upsert(pa.table({"id": [1], "_deleted": [True]}), soft_delete="gone")
    assert judged(warehouse, row_filter="id = 1") == [(1, "z", 6, True)]


def test_an_upsert_that_outgrows_memory_keeps_its_deletes_through_a_conflict(catalog, warehouse):
    table = catalog.create_table("db.t", "id bigint, n bigint", key="id")
    ids = pa.array(range(400_000))
    events = pa.table({"id": ids, "n": ids, "_deleted": pa.compute.greater(ids, 1)})

    def batches():
        yield from events.to_batches(10_000)
        catalog.write("db.t", pa.table({"id": [0, 399_999], "n": [5, 5]}))

    table.upsert(
        pa.RecordBatchReader.from_batches(events.schema, batches()), merge={"n": "sum"}, memory="64MiB"
    )
    assert judged(warehouse) == [(0, 5), (1, 1)]


def test_refs_history_and_maintenance(table, warehouse):
    first = table.describe().snapshot_id
    table.create_ref("tag", "v1", max_ref_age=timedelta(days=1))
    table.create_ref("branch", "work")
    table.write(rows((3, "a", 30)), branch="work")
    table.retain_ref("branch", "work", min_snapshots_to_keep=2)
    table.rename_ref("branch", "work", "done")
    assert (table.count(), table.count(ref="done")) == (2, 3)
    table.fast_forward("main", "done")
    table.write(rows((4, "a", 40)), wap_id="audit")
    published = table.publish("audit")
    refs = warehouse.pyiceberg("db.t").metadata.refs
    assert (refs["v1"].max_ref_age_ms, refs["done"].min_snapshots_to_keep) == (86_400_000, 2)
    assert table.rollback(first) == first
    table.replace_ref("branch", "main", snapshot=published)
    assert table.count(as_of=datetime.now(UTC) + timedelta(seconds=1)) == 4
    table.drop_ref("tag", "v1")
    table.drop_ref("branch", "done")

    assert table.compact(min_input_files=2, target_file_size="1MiB").data_files_removed == 3
    table.rewrite_manifests()
    assert len(table.expire(older_than=timedelta(seconds=-1), retain_last=1).files) > 3
    assert table.inspect("files", "false").to_arrow().num_rows == 0
    assert table.inspect("snapshots").to_arrow().num_rows == table.health().snapshots == 1
    assert table.orphans(older_than="now").files == []
    assert table.maintain().compacted.snapshots == 0
    assert [row[0] for row in judged(warehouse)] == [1, 2, 3, 4]


def test_a_transaction_lands_whole_or_not_at_all(table, warehouse):
    with pytest.raises(ZeroDivisionError), table.transaction():
        table.write(rows((3, "a", 30)))
        assert table.count() == 3
        raise ZeroDivisionError
    assert table.orphans(older_than="now").files == []
    with table.transaction():
        table.delete_where("id = 1")
        table.write(rows((4, "a", 40)))
        assert len(judged(warehouse)) == 2
    assert judged(warehouse) == [(2, "b", 20), (4, "a", 40)]


def test_names_and_namespaces(catalog, table):
    catalog.create_namespace("other", {"owner": "ads"})
    catalog.rename_table("db.t", ("other", "a.b"))
    assert (catalog.list_tables(), catalog.list_namespaces()) == (["other.`a.b`"], ["db", "other"])
    assert catalog.namespace_properties("other")["owner"] == "ads"
    location = catalog.load_table("other.`a.b`").describe().metadata_location
    catalog.drop_table("other.`a.b`")
    catalog.drop_namespace("other")
    assert catalog.register_table("db.back", location).count() == calve.Table.open(location).count() == 2
    catalog.create_table_from_ddl("CREATE TABLE db.ddl (id bigint) USING iceberg")
    assert pickle.loads(pickle.dumps(catalog)).table_exists("db.ddl")
    assert catalog.drop_table("db.back", purge=True)


def test_it_takes_pyicebergs_tables_catalogs_and_configurations(tmp_path):
    from pyiceberg.catalog import load_catalog
    from pyiceberg.table import StaticTable

    settings = {"type": "sql", "uri": f"sqlite:///{tmp_path}/theirs.db", "warehouse": tmp_path.as_uri()}
    theirs = load_catalog("prod", **settings)
    theirs.create_namespace("db")
    their_table = theirs.create_table("db.t", rows((1, "a", 1)).schema)
    calve.Table.from_pyiceberg(their_table).write(rows((1, "a", 1)))
    calve.Catalog.from_pyiceberg(theirs).write("db.t", rows((2, "a", 1)))
    calve.Catalog.from_pyiceberg(settings, "prod").write("db.t", rows((3, "a", 1)))
    assert sorted(their_table.refresh().scan().to_arrow()["id"].to_pylist()) == [1, 2, 3]
    assert calve.Table.from_pyiceberg(StaticTable.from_metadata(their_table.metadata_location)).count() == 3
    with pytest.raises(calve.BadInputError, match="needs the 'uri'"):
        calve.Catalog.from_pyiceberg({"type": "glue"})


def test_each_exit_code_has_its_exception(catalog, table):
    with pytest.raises(calve.BadInputError, match="did you mean") as bad:
        catalog.load_table("db.tt")
    before = table.describe().snapshot_id
    table.write(rows((3, "a", 30)))
    with pytest.raises(calve.ConflictError) as conflict:
        table.write(rows((4, "a", 0)), mode="overwrite", where="part = 'a'", from_snapshot=before)
    os.remove(table.inspect("files").to_arrow()["file_path"][0].as_py().removeprefix("file://"))
    with pytest.raises(calve.FailedError) as failed:
        table.scan().to_arrow()
    assert [each.value.exit_code for each in (failed, bad, conflict)] == [1, 2, 3]
    assert calve.errors._BY_EXIT_CODE[4] is calve.CommitUnknownError


@pytest.mark.parametrize(
    ("act", "kind", "message"),
    [
        (lambda t: t.write(rows((1, "a", 1)), brunch="x"), TypeError, "'brunch'; did you mean 'branch'"),
        (lambda t: t.write(rows((1, "a", 1)), threads="two"), TypeError, "threads cannot be 'two'"),
        (lambda t: t.write(rows((1, "a", 1)), mode="replace"), calve.BadInputError, "one of append"),
        (lambda t: t.write(rows((1, "a", 1)), memory="lots"), calve.BadInputError, "lots"),
        (lambda t: t.write(rows((None, "a", 1))), calve.BadInputError, "'id'"),
        (lambda t: t.write([{"id": 1}]), TypeError, "from_pylist"),
        (lambda t: t.upsert(rows((1, "a", 1)), mode="append"), TypeError, "'mode'"),
        (lambda t: t.scan("nn > 1"), calve.BadInputError, "did you mean 'n'"),
        (lambda t: t.expire(older_than=7), TypeError, "timedelta"),
        (lambda t: t.create_ref("twig", "x"), calve.BadInputError, "'branch' or a 'tag'"),
        (
            lambda t: t.write(rows((5, "a", 1)), on_progress=lambda _: t.count()),
            calve.BadInputError,
            "middle",
        ),
    ],
)
def test_mistakes_are_named_and_change_nothing(table, act, kind, message):
    with pytest.raises(kind, match=message):
        act(table)
    assert table.count("id <= 2") == 2


def test_a_generator_runs_on_the_callers_thread_and_its_failure_commits_nothing(table):
    database = sqlite3.connect(":memory:")  # It refuses any other thread.

    def batches(then):
        yield from rows(*database.execute("SELECT 3, 'a', 30")).to_batches()
        if then:
            raise then

    with pytest.raises(calve.Error, match="the disk is on fire"):
        table.write(reader(batches(RuntimeError("the disk is on fire"))))
    with pytest.raises(KeyboardInterrupt):
        table.write(reader(batches(KeyboardInterrupt())))
    assert table.write(reader(batches(None))).rows_written == 1
    assert (table.count(), table.orphans(older_than="now").files) == (3, [])


def test_threads_share_a_handle(table):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: table.write(rows((n, "a", n))), range(3, 11)))
    assert table.count() == 10


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.jsonl").write_text('{"id": 1, "n": 1, "more": 0}\n{"id": 1, "n": 2}\n')
    (tmp_path / "p.yaml").write_text(
        "{name: p, table: db.p, create: {schema: 'id bigint, n bigint'}, key: [id], source: {path: in},"
        " schema-evolution: ignore, checkpoint: {files: 1}}"
    )
    return tmp_path / "p.yaml"


def test_a_pipeline_runs_without_the_gil_until_it_is_stopped(catalog, warehouse, pipeline):
    committed, stop = threading.Event(), threading.Event()
    with pytest.warns(calve.CalveWarning, match="more"), ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            catalog.ingest,
            pipeline,
            set={"merge": {"n": "sum"}},
            on_checkpoint=lambda report: report.result.rows_read == 2 and committed.set(),
            should_stop=stop.is_set,
        )
        try:
            assert committed.wait(120)
            assert judged(warehouse, "db.p") == [(1, 3)]
        finally:
            stop.set()
        assert running.result().rows_read == 2


def test_ctrl_c_stops_a_write_which_leaves_nothing(warehouse):
    code = """
        import calve, duckdb, sys
        endless = duckdb.sql("SELECT range AS id FROM range(1000000000000)").to_arrow_reader(10_000)
        calve.Catalog(sys.argv[1]).write("db.t", endless, on_progress=lambda _: print(flush=True))
    """
    with python(code, warehouse.path) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=120)[1]
    assert list(warehouse.path.rglob("*.parquet")) == []


def test_ctrl_c_ends_a_waiting_pipeline_in_good_order(warehouse, pipeline):
    code = """
        import calve, sys
        calve.Catalog(sys.argv[1]).ingest(sys.argv[2], on_checkpoint=lambda _: print(flush=True))
    """
    with python(code, warehouse.path, pipeline) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt\nCalve's operation ended in good order" in child.communicate(timeout=120)[1]
    assert judged(warehouse, "db.p") == [(1, 2)]


def test_python_can_exit_while_a_daemon_thread_runs_a_pipeline(warehouse, pipeline):
    code = """
        import calve, sys, threading, time
        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.3)
        slow, started = Slow(), threading.Event()
        run = lambda: calve.Catalog(sys.argv[1]).ingest(sys.argv[2], on_checkpoint=lambda _: started.set())
        threading.Thread(target=run, daemon=True).start()
        sys.modules["slow"] = slow
        del slow
        started.wait()
    """
    with python(code, warehouse.path, pipeline) as child:
        errors = child.communicate(timeout=120)[1]
    assert child.returncode == 0, errors


def test_it_needs_no_other_package_and_loads_only_its_own_libraries(warehouse, pipeline):
    code = """
        import calve, sys
        catalog = calve.Catalog(sys.argv[1])
        catalog.ingest(sys.argv[2], once=True)
        print(catalog.load_table("db.p").scan().to_text("jsonl"), "pyarrow" in sys.modules)
        print(open("/proc/self/maps").read())
    """
    with python(code, warehouse.path, pipeline) as child:
        output = child.communicate(timeout=120)[0]
    assert output.startswith('{"id":1,"n":2}\n False\n')
    assert "libarrow-calve" in output
    assert os.environ["CALVE_BUILD_PREFIX"] not in output


@pytest.mark.parametrize("kind", [calve.Catalog, calve.Table, calve.Worker])
def test_every_method_of_the_cpp_api_is_there(kind):
    header = {"Catalog": "catalog", "Table": "table", "Worker": "tasks"}[kind.__name__]
    text = (
        (ROOT / f"include/calve/{header}.h").read_text().partition(f"class CALVE_API {kind.__name__} {{")[2]
    )
    methods = set(re.findall(r"^  [^/ ].*? ([a-z_]+)\(", text.partition(" private:")[0], re.M))
    in_other_words = {"begin", "commit", "abort", "frozen", "rollback_to_time"}
    assert len(methods) >= 2
    assert methods - in_other_words - set(dir(kind)) == set()
