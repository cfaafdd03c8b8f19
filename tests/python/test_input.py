"""What Calve reads from users' files, as PyIceberg finds it in the table."""

import csv
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

SMALL_BLOCKS = ["--memory", "128MiB", "--threads", "16"]


def read(warehouse, table="db.t"):
    return warehouse.pyiceberg(table).scan().to_arrow()


def read_data_files(warehouse):
    """For lists and maps of structs, which PyIceberg's scan turns from null to empty."""
    paths = [task.file.file_path for task in warehouse.pyiceberg("db.t").scan().plan_files()]
    return pa.concat_tables(pq.ParquetFile(path.removeprefix("file:")).read() for path in paths)


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def save_arrow(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)
    return path


def test_weather(warehouse, corpus):
    source = corpus / "data/nyc_weather_2013.csv"
    warehouse.run("write", "nyc.weather", source, "--partition-by", "months(time_hour), origin")
    rows = read(warehouse, "nyc.weather")
    assert rows.num_rows == 26_115
    assert rows.group_by(["origin", "time_hour"]).aggregate([]).num_rows == 26_115
    assert rows.group_by(["origin", "year", "month", "day", "hour"]).aggregate([]).num_rows == 26_112
    nulls = {name: rows[name].null_count for name in rows.column_names if rows[name].null_count}
    assert nulls == {
        "wind_gust": 20_778,
        "pressure": 2_729,
        "wind_dir": 460,
        "wind_speed": 4,
    } | dict.fromkeys(["temp", "dewp", "humid"], 1)
    assert pc.sum(rows["wind_dir"]).as_py() == 5_124_870
    assert rows["time_hour"].type == pa.timestamp("us", "UTC")
    with source.open() as text:
        pressures = sorted(float(row["pressure"]) for row in csv.DictReader(text) if row["pressure"] != "NA")
    assert sorted(rows["pressure"].drop_null().to_pylist()) == pressures


def test_earthquakes(warehouse, corpus):
    source = corpus / "data/usgs_earthquakes.jsonl"
    warehouse.run("write", "db.t", source)
    rows = read(warehouse).to_pylist()
    assert len(rows) == 1_707
    assert sum(row["properties"]["sig"] for row in rows) == 104_666
    assert by_id(rows) == by_id(map(json.loads, source.read_text().splitlines()))


PARQUET_ROWS = {
    "alltypes_plain": 8,
    "byte_array_decimal": 24,
    "concatenated_gzip_members": 513,
    "fixed_length_decimal_legacy": 24,
    "int32_decimal": 24,
    "int64_decimal": 24,
    "nan_in_stats": 2,
    "nested_maps.snappy": 6,
    "null_list": 1,
    "nullable.impala": 7,
    "old_list_structure": 1,
    "repeated_no_annotation": 6,
}


@pytest.mark.parametrize("name", PARQUET_ROWS)
def test_parquet_of_other_writers(warehouse, corpus, name):
    source = corpus / f"data/parquet/{name}.parquet"
    warehouse.run("write", "db.t", source)
    assert read(warehouse).num_rows == PARQUET_ROWS[name]
    rows = read_data_files(warehouse) if name == "nullable.impala" else read(warehouse)
    expected = pq.ParquetFile(source).read()
    # As text, in which NaN equals itself.
    assert repr(rows.to_pylist()) == repr(expected.cast(rows.schema).to_pylist())


def test_int96_beyond_nanoseconds(warehouse, corpus):
    warehouse.run("write", "db.t", corpus / "data/parquet/int96_from_spark.parquet")
    assert read(warehouse)["a"].cast(pa.int64()).to_pylist() == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        None,
        9089380393200000000,
    ]


@pytest.mark.parametrize("name", ["products_no_schema", "products_with_schema"])
def test_debezium_capture(warehouse, corpus, tmp_path, name):
    folder = corpus / "data/debezium"
    pipeline = {
        "name": "products",
        "table": "db.t",
        "key": ["id"],
        "create": {"schema": "id int not null, name string, description string, weight double"},
        "source": {"type": "files", "path": str(folder / f"{name}.jsonl"), "format": "debezium-json"},
    }
    (tmp_path / "p.yaml").write_text(json.dumps(pipeline))
    warehouse.run("ingest", tmp_path / "p.yaml", "--once")
    rows = [row | {"weight": round(row["weight"], 3)} for row in read(warehouse).to_pylist()]
    assert by_id(rows) == by_id(
        map(json.loads, (folder / "products_final_state.jsonl").read_text().splitlines())
    )


def test_arrow_types_are_converted_without_loss(warehouse, tmp_path):
    moment = datetime(2026, 1, 31, 12, tzinfo=UTC)
    numbers = [[1, None], None, [2, 3]]
    columns = {
        "dictionary": pa.array(["a", None, "a"]).dictionary_encode(),
        "run_ends": pc.run_end_encode(pa.array([7, 7, None])),
        "view": pa.array(["longer than twelve bytes", None, ""], pa.string_view()),
        "large": pa.array([b"\xff", None, b""], pa.large_binary()),
        "u8": pa.array([255, None, 0], pa.uint8()),
        "u32": pa.array([2**32 - 1, None, 0], pa.uint32()),
        "u64": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "half": pa.array([1.5, None, 0], pa.float32()).cast(pa.float16()),
        "d32": pa.array([Decimal("1.25"), None, Decimal("-0.01")], pa.decimal32(5, 2)),
        "d256": pa.array([Decimal("1.25"), None, Decimal("-0.01")], pa.decimal256(50, 2)),
        "date64": pa.array([date(1969, 12, 31), None, date(2026, 1, 31)], pa.date64()),
        "time_s": pa.array([time(23, 59, 59), None, time(0)], pa.time32("s")),
        "time_ns": pa.array([time(0, 0, 0, 1), None, time(0)], pa.time64("ns")),
        "tokyo": pa.array([moment, None, moment], pa.timestamp("s", "Asia/Tokyo")),
        "nanos": pa.array([1000, None, -1000], pa.timestamp("ns")),
        "nothing": pa.nulls(3),
        "large_list": pa.array(numbers, pa.large_list(pa.uint16())),
        "fixed_list": pa.array(numbers, pa.list_(pa.int8(), 2)),
        "list_view": pa.array(numbers, pa.list_view(pa.int64())),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.large_string(), pa.int8())),
        "struct": pa.array([{"a": 1}, None, {"a": 2}], pa.struct([pa.field("a", pa.int8(), False)])),
    }
    table = pa.table(columns)
    warehouse.run("write", "db.t", save_arrow(table, tmp_path / "rows"))
    assert read(warehouse).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("values", "column_type", "message"),
    [
        (pa.array([1, 2**31, 3]), "int", "row 2, column 'v': '2147483648' does not fit int"),
        (pa.array([1, 2, 2**53 + 1]), "double", "row 3, column 'v': '9007199254740993' does not fit double"),
        (pa.array([0.5, 0.1]), "float", "row 2, column 'v': '0.1' does not fit float"),
        (pa.array([1.0, 1.5]), "long", "row 2, column 'v': '1.5' does not fit long"),
        (pa.array([1.25, 1.255]), "decimal(5,2)", "row 2, column 'v': '1.255' does not fit"),
        (pa.array([999, 1000]), "decimal(5,2)", "row 2, column 'v': '1000' does not fit"),
        (pa.array([Decimal("0.1"), Decimal("0.1234567890123456789")]), "double", "row 2"),
        (pa.array([1000, 1001], pa.timestamp("ns")), "timestamp_ntz", "--format-version 3"),
        (pa.array([86_400, 86_401], pa.timestamp("s")), "date", "row 2"),
        (pa.array([1], pa.timestamp("s", "Asia/Tokyo")), "timestamp_ntz", "its type is"),
        (pa.array([1]), "timestamptz", "--epoch-unit"),
        (pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.binary()), "string", "row 2"),
        (pa.array([[1], None, [2, 2**40]]), "array<int>", "row 3, column 'v.element'"),
        (
            pa.array([{"a": 1}, None, {"a": None}]),
            "struct<a: int not null>",
            "row 3, column 'v.a': it is required",
        ),
        (pa.array([{"b": 1}]), "struct<a: int>", "column 'v.b': the table has no such column"),
    ],
)
def test_a_typed_value_that_would_change_is_refused(warehouse, tmp_path, values, column_type, message):
    source = save_arrow(pa.table({"v": values}), tmp_path / "rows")
    assert message in warehouse.run("write", "db.t", source, "--schema", f"v {column_type}", code=2)


def test_files_of_several_formats_and_schemas(warehouse, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    pq.write_table(pa.table({"id": pa.array([1], pa.int32()), "x": pa.nulls(1)}), folder / "a.parquet")
    pyarrow.orc.write_table(pa.table({"x": [0.5], "id": [2**40]}), folder / "b.orc")
    with pa.CompressedOutputStream(str(folder / "c.jsonl.zst"), "zstd") as out:
        out.write(b'{"id":3,"x":2,"y":"new"}\n')
    warehouse.run("write", "db.t", folder)
    assert by_id(read(warehouse).to_pylist()) == [
        {"id": 1, "x": None, "y": None},
        {"id": 3, "x": 2.0, "y": "new"},
        {"id": 2**40, "x": 0.5, "y": None},
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_quoted_line_ends_across_blocks(warehouse, tmp_path, encoding):
    rng = random.Random(1)
    pieces = ["\r\n", "\n", "\r", '"', ",", " ", "é", "💰", "text"]
    rows = [{"id": n, "v": "x" + "".join(rng.choices(pieces, k=rng.randrange(40)))} for n in range(50_000)]
    rows[7]["v"] = "a line of a value longer than a block\r\n" * 50_000
    with (tmp_path / "a.csv").open("w", encoding=encoding, newline="") as out:
        writer = csv.DictWriter(out, ["id", "v"])
        writer.writeheader()
        writer.writerows(rows)
    warehouse.run("write", "db.t", tmp_path / "a.csv", *SMALL_BLOCKS)
    assert by_id(read(warehouse).to_pylist()) == rows


RECORD_SCHEMA = (
    "id long not null, s string, d double, i int, b boolean, at timestamptz, "
    "a_name_longer_than_two_vectors_of_bytes array<struct<k: string, v: array<long>>>"
)


def random_record(rng, number):
    def text():
        return "".join(rng.choices('abc é{}[],:"\\\n', [30] * 11 + [1] * 3, k=rng.randrange(45)))

    record = {
        "id": number,
        "s": text(),
        "d": rng.choice([rng.random(), round(rng.uniform(-1e6, 1e6), rng.randrange(10)), 1e300]),
        "i": rng.randrange(-(2**31), 2**31),
        "b": rng.random() < 0.5,
        "at": datetime(1, 1, 2, tzinfo=UTC) + timedelta(microseconds=rng.randrange(10 ** rng.randrange(18))),
        "a_name_longer_than_two_vectors_of_bytes": [
            {"k": text(), "v": [rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in range(n)]}
            for n in range(rng.randrange(3))
        ],
    }
    return {key: value if key == "id" or rng.random() < 0.9 else None for key, value in record.items()}


def as_json(rng, record, **style):
    members = [(key, value) for key, value in record.items() if value is not None or rng.random() < 0.5]
    if rng.random() < 0.1:
        rng.shuffle(members)
    style.setdefault("separators", rng.choice([(",", ":"), (", ", ": ")]))
    return json.dumps(dict(members), default=datetime.isoformat, ensure_ascii=rng.random() < 0.1, **style)


@pytest.mark.parametrize("layout", ["lines", "array"])
def test_random_json(warehouse, tmp_path, layout):
    rng = random.Random(2)
    records = [random_record(rng, number) for number in range(10_000)]
    if layout == "lines":
        text = "\n".join(as_json(rng, record) for record in records)
    else:
        text = (
            "[" + ",\n".join(as_json(rng, record, indent=rng.choice([None, 2])) for record in records) + "]"
        )
    (tmp_path / "a.json").write_text(text)
    warehouse.run("write", "db.t", tmp_path / "a.json", "--schema", RECORD_SCHEMA, *SMALL_BLOCKS)
    assert by_id(read_data_files(warehouse).to_pylist()) == records


def test_a_bad_record_leaves_nothing_behind(warehouse, tmp_path):
    rng = random.Random(3)
    records = [random_record(rng, number) for number in range(5_000)]
    lines = [as_json(rng, record) for record in records]
    bad = set(rng.sample(range(1, len(lines)), 1_000))
    for number in bad:
        line = lines[number]
        lines[number] = rng.choice(
            [line[: rng.randrange(1, len(line))], line[:-1] + ',"other":1}', line + "}"]
        )
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    pipeline = {
        "name": "p",
        "table": "db.t",
        "create": {"schema": RECORD_SCHEMA},
        "source": {"type": "files", "path": "a.jsonl", "format": "json"},
        "on-error": {"dead-letter": {"table": "db.rejected"}},
    }
    (tmp_path / "p.yaml").write_text(json.dumps(pipeline))
    warehouse.run("ingest", tmp_path / "p.yaml", "--once")
    assert by_id(read_data_files(warehouse).to_pylist()) == [
        record for record in records if record["id"] not in bad
    ]
    assert sorted(read(warehouse, "db.rejected")["line"].to_pylist()) == sorted(number + 1 for number in bad)
