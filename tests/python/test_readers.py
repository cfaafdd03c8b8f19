"""DuckDB, ClickHouse, Polars and Trino read a table after it is streamed to, evolved and compacted."""

import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet
import pytest
from engines import Warehouse
from readers import read_clickhouse, read_duckdb, read_polars
from servers.trino import trino_server

SCHEMA = "id bigint not null, region string, n int, price decimal(9,2), seen timestamptz, tags array<string>"
START = datetime(2026, 1, 30, tzinfo=UTC)


class Stream:
    """Feeds a table changes through a pipeline, and keeps the rows that it must have."""

    def __init__(self, warehouse, table, version, folder):
        self.warehouse, self.table, self.folder = warehouse, table, folder
        self.rows = {}
        self.columns = ["id", "region", "n", "price", "seen", "tags"]
        self.random = random.Random(version)
        # DuckDB before 1.5.4 misapplied deletion vectors in files with several row groups.
        layout = ["--partition-by=region", "--property=write.parquet.row-group-size-bytes=8192"]
        warehouse.run("create", table, "--schema", SCHEMA, f"--format-version={version}", *layout)
        source = {"type": "files", "path": "in", "format": "debezium-json"}
        pipeline = {"name": "p", "table": table, "key": ["id"], "source": source, "maintenance": "off"}
        (folder / "in").mkdir()
        (folder / "pipeline.yaml").write_text(json.dumps(pipeline))

    def new_row(self, key):
        number = self.random.randrange(1000)
        values = {
            "id": key,
            "region": self.random.choice(["eu", "é/x", None]),
            "n": number,
            "amount": number + 2**40,
            "price": Decimal(number - 500) / 100,
            "seen": START + timedelta(seconds=key * 20, microseconds=number),
            "tags": [f"t{number}"] * (number % 3),
            "due": date(2026, 3, 1) + timedelta(number % 9),
        }
        return {name: values[name] for name in self.columns}

    def checkpoint(self, keys, deleted_share=0.3):
        events = []
        for key in keys:
            if self.random.random() < deleted_share:
                self.rows.pop(key, None)
                events.append({"op": "d", "before": {"id": key}})
            else:
                self.rows[key] = self.new_row(key)
                events.append({"op": "c", "after": self.rows[key]})
        name = f"{len(list((self.folder / 'in').iterdir())):03}.jsonl"
        (self.folder / "in" / name).write_text("".join(json.dumps(e, default=str) + "\n" for e in events))
        self.warehouse.run("ingest", self.folder / "pipeline.yaml", "--once")

    def some_changes(self):
        self.checkpoint(self.random.sample(range(13_000), 300))

    def evolve(self):
        clauses = ["ALTER COLUMN n TYPE bigint", "RENAME COLUMN n TO amount", "ADD COLUMN due date"]
        clauses += ["DROP COLUMN tags", "ADD COLUMN tags array<string>", "ADD PARTITION FIELD days(seen)"]
        self.warehouse.run("alter", self.table, "; ".join(clauses))
        self.columns = ["id", "region", "amount", "price", "seen", "due", "tags"]
        for row in self.rows.values():
            row |= {"amount": row.pop("n"), "due": None, "tags": None}

    def summary(self):
        return self.warehouse.pyiceberg(self.table).current_snapshot().summary


def as_compared(value):
    """ClickHouse has no null list, and gives an empty one."""
    return value or None if isinstance(value, list) else value


def assert_read(read, stream):
    table, number = stream.warehouse.json("describe", stream.table), stream.columns[2]
    filters = {
        "id >= 0": lambda row: True,
        "id BETWEEN 5000 AND 5100": lambda row: 5000 <= row["id"] <= 5100,
        f"region = 'é/x' AND {number} > 990": lambda row: row["region"] == "é/x" and row[number] > 990,
        "region IS NULL AND price < -4": lambda row: row["region"] is None and row["price"] < -4,
    }
    for where, keeps in filters.items():
        expected = [[row[name] for name in stream.columns] for row in stream.rows.values() if keeps(row)]
        found = read(table, ", ".join(stream.columns), where)
        assert expected, where
        assert sorted([*map(as_compared, row)] for row in found) == sorted(
            [*map(as_compared, row)] for row in expected
        ), where
    assert read(table, "count(*)", "true") == [(len(stream.rows),)]


def follow_a_table(read, stream):
    stream.checkpoint(range(12_000), deleted_share=0)
    stream.some_changes()
    stream.some_changes()
    files = stream.warehouse.scan(stream.table, "--select=_file")["_file"].unique().to_pylist()
    assert (
        max(pyarrow.parquet.read_metadata(file.removeprefix("file://")).num_row_groups for file in files) > 1
    )
    assert int(stream.summary()["total-position-deletes"]) > 0
    assert_read(read, stream)

    stream.evolve()
    stream.some_changes()
    assert_read(read, stream)

    stream.warehouse.run("compact", stream.table, "--rewrite-all")
    stream.warehouse.run("expire", stream.table, "--older-than=now", "--retain-last=1")
    assert int(stream.summary()["total-position-deletes"]) == 0
    assert_read(read, stream)
    stream.some_changes()
    assert_read(read, stream)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("read", [read_duckdb, read_clickhouse, read_polars])
def test_embedded_readers(warehouse, tmp_path, read, version):
    follow_a_table(read, Stream(warehouse, "db.t", version, tmp_path))


def assert_random_values_are_read(read, warehouse, folder):
    """In such pages Calve names zstd's matches itself, and some readers have a decoder of their own."""
    draw = random.Random(1)
    rows = [
        (f"{draw.getrandbits(128):032x}", draw.getrandbits(30), draw.getrandbits(62)) for _ in range(70_000)
    ]
    (folder / "ids.csv").write_text("id,small,large\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    warehouse.run("write", "db.ids", folder / "ids.csv", "--schema", "id string, small bigint, large bigint")
    table = warehouse.json("describe", "db.ids")
    assert sorted(map(tuple, read(table, "id, small, large", "true"))) == sorted(rows)
    assert [*map(tuple, read(table, "id, small, large", f"id = '{rows[50_000][0]}'"))] == [rows[50_000]]


@pytest.mark.parametrize("read", [read_duckdb, read_clickhouse, read_polars])
def test_embedded_readers_on_random_values(warehouse, tmp_path, read):
    assert_random_values_are_read(read, warehouse, tmp_path)


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    """The server, and its warehouse."""
    warehouse = Warehouse(tmp_path_factory.mktemp("warehouse"))
    warehouse.run("create", "db.first", "--schema", "id int")
    with trino_server(tmp_path_factory.mktemp("trino"), warehouse.path) as server:
        yield server, warehouse


@pytest.mark.deep
@pytest.mark.server
@pytest.mark.parametrize("version", [2, 3])
def test_trino(trino, tmp_path, version):
    server, warehouse = trino
    parsers = {"price": Decimal, "due": date.fromisoformat, "seen": datetime.fromisoformat}

    def read(_, select, where):
        names = select.split(", ")
        rows = server.rows(
            f"SELECT {select.replace('seen', 'to_iso8601(seen)')} FROM lake.db.v{version} WHERE {where}"
        )
        return [
            tuple(
                parsers[name](value) if name in parsers and value else value
                for name, value in zip(names, row, strict=True)
            )
            for row in rows
        ]

    follow_a_table(read, Stream(warehouse, f"db.v{version}", version, tmp_path))


@pytest.mark.deep
@pytest.mark.server
def test_trino_on_random_values(trino, tmp_path):
    server, warehouse = trino

    def read(_, select, where):
        return server.rows(f"SELECT {select} FROM lake.db.ids WHERE {where}")

    assert_random_values_are_read(read, warehouse, tmp_path)
