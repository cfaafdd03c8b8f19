"""Calve encodes Parquet itself, so its files are checked by readers that share no code with it."""

import datetime
import decimal
import math
import random
import resource
import subprocess
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes

SMALL_PAGES = {"page-row-limit": 700, "dict-size-bytes": 2000, "row-group-size-bytes": 150_000}
ENCODINGS = {
    "default": {},
    "small-pages": SMALL_PAGES,
    "v2": SMALL_PAGES | {"page-version": "v2"},
    "gzip-bloom": {"compression-codec": "gzip", "bloom-filter-enabled.column.text_many": "true"},
}


def write(warehouse, rows, *options, parquet=None, table="db.t"):
    """Gives PyIceberg's entries for the files."""
    source = warehouse.path.parent / "rows.arrow"
    with pyarrow.ipc.new_file(source, rows.schema) as out:
        out.write_table(rows, max_chunksize=1777)
    properties = [f"--property=write.parquet.{key}={value}" for key, value in (parquet or {}).items()]
    warehouse.run("write", table, source, *options, *properties)
    return [task.file for task in warehouse.pyiceberg(table).scan().plan_files()]


def local(entry):
    return entry.file_path.removeprefix("file://")


def read(entry):
    return pq.ParquetFile(local(entry)).read()


def chunks(entry, column):
    metadata = pq.read_metadata(local(entry))
    index = [metadata.schema.column(i).path for i in range(metadata.num_columns)].index(column)
    return [metadata.row_group(i).column(index) for i in range(metadata.num_row_groups)]


@pytest.fixture(scope="module")
def varied():
    """Each type with few values, many, and few and then many; nulls come singly and in stretches."""
    rng = random.Random(1)
    count = 6000

    def maybe(value):
        return None if rng.random() < 0.2 else value

    def several(make):
        return [maybe(make()) for _ in range(rng.randrange(4))]

    def digits(precision):
        return lambda: decimal.Decimal(f"{rng.randrange(1 - 10**precision, 10**precision)}E-2")

    def text():
        return "".join(rng.choices("ab経\U0001f4b0\0z", k=rng.randrange(24)))

    def pair():
        return {"a": maybe(rng.randrange(9)), "b": maybe(several(text))}

    pair_type = pa.struct([("a", pa.int64()), ("b", pa.list_(pa.string()))])
    makers = {
        "flag": (pa.bool_(), lambda: rng.random() < 0.5),
        "int": (pa.int32(), lambda: rng.randrange(-(2**31), 2**31)),
        "long": (pa.int64(), lambda: rng.randrange(-(2**63), 2**63)),
        "float": (pa.float32(), lambda: rng.gauss(0, 1)),
        "double": (pa.float64(), lambda: rng.gauss(0, 1e9)),
        "dec9": (pa.decimal128(9, 2), digits(9)),
        "dec18": (pa.decimal128(18, 2), digits(18)),
        "dec25": (pa.decimal128(25, 2), digits(25)),
        "date": (pa.date32(), lambda: rng.randrange(-30_000, 30_000)),
        "stamp": (pa.timestamp("us", "UTC"), lambda: rng.randrange(-(2**50), 2**50)),
        "text": (pa.string(), text),
        "bytes": (pa.binary(), lambda: rng.randbytes(rng.randrange(20))),
        "fixed": (pa.binary(5), lambda: rng.randbytes(5)),
        "pair": (pair_type, pair),
        "lists": (pa.list_(pa.list_(pair_type)), lambda: several(lambda: several(pair))),
        "map": (pa.map_(pa.string(), pair_type), lambda: [(str(i), p) for i, p in enumerate(several(pair))]),
    }
    columns = {"id": pa.array(range(count)), "none": pa.nulls(count, pa.string())}
    for name, (kind, make) in makers.items():
        few = [make() for _ in range(40)]
        repeated = [rng.choice(few) for _ in range(count)]
        many = [None if 1000 <= i < 2500 else maybe(make()) for i in range(count)]
        columns[f"{name}_few"] = pa.array([few[0]] * 100 + repeated[100:], kind)
        columns[f"{name}_many"] = pa.array(many, kind)
        columns[f"{name}_mixed"] = pa.array([maybe(value) for value in repeated[:1500]] + many[1500:], kind)
    return pa.table(columns)


def assert_same(found, expected):
    for name in expected.column_names:
        assert found[name].cast(expected[name].type).equals(expected[name]), name


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_other_readers_get_every_value(warehouse, varied, encoding):
    (entry,) = write(warehouse, varied, parquet=ENCODINGS[encoding])
    assert_same(read(entry), varied)
    assert_same(duckdb.read_parquet(local(entry)).to_arrow_table(), varied)
    flat = [field.name for field in varied.schema if not pa.types.is_nested(field.type)]
    assert_same(polars.read_parquet(local(entry), columns=flat).to_arrow(), varied.select(flat))


@pytest.mark.spark
@pytest.mark.parametrize("encoding", ["small-pages", "v2", "gzip-bloom"])
def test_spark_reads_each_encoding_with_filters(warehouse, spark, varied, encoding):
    (entry,) = write(warehouse, varied, parquet=ENCODINGS[encoding])
    flat = [field.name for field in varied.schema if not pa.types.is_nested(field.type)]
    nested = [name for name in varied.column_names if name not in flat]
    # Flat columns alone take the vectorised reader.
    for names in (flat, nested):
        assert_same(spark.table("db.t").select(*names).toArrow(), varied.select(names))
    # Spark's own Parquet source, unlike Iceberg's, skips by the page index.
    for rows in (spark.table("db.t"), spark.read.parquet(local(entry))):
        for name in ("text_many", "dec25_mixed", "double_many"):
            value = varied[name].drop_null()[-1]
            expected = varied.filter(pc.equal(varied[name], value))["id"].to_pylist()
            assert [
                row.id for row in rows.where(rows[name] == value.as_py()).select("id").collect()
            ] == expected


@pytest.mark.parametrize("codec", ["zstd", "gzip", "snappy", "brotli", "lz4", "lz4_raw", "uncompressed"])
def test_codecs(warehouse, codec):
    rows = pa.table({"text": [f"row {i}" for i in range(3000)]})
    (entry,) = write(warehouse, rows, parquet={"compression-codec": codec})
    assert read(entry).equals(rows)
    (chunk,) = chunks(entry, "text")
    assert (chunk.total_compressed_size < chunk.total_uncompressed_size) == (codec != "uncompressed")


def test_wide_dictionary_indices(warehouse):
    rng = random.Random(2)
    rows = pa.table({"n": [rng.randrange(10) for _ in range(20_000)] + rng.sample(range(150_000), 150_000)})
    (entry,) = write(warehouse, rows)
    assert read(entry).equals(rows)
    assert chunks(entry, "n")[0].data_page_offset > 100_000


def test_the_encoding_follows_the_data(warehouse):
    rows = pa.table({"unique": range(30_000), "few": [f"v{i % 7}" for i in range(30_000)]})
    (entry,) = write(warehouse, rows)
    assert set(chunks(entry, "unique")[0].encodings) == {"PLAIN", "RLE"}
    assert "RLE_DICTIONARY" in chunks(entry, "few")[0].encodings
    assert all(chunk.has_column_index and chunk.has_offset_index for chunk in chunks(entry, "few"))
    (entry,) = write(
        warehouse,
        rows,
        table="db.v2",
        parquet={"page-version": "v2", "dict-encoding-enabled.column.few": "false"},
    )
    assert "DELTA_BINARY_PACKED" in chunks(entry, "unique")[0].encodings
    assert "DELTA_LENGTH_BYTE_ARRAY" in chunks(entry, "few")[0].encodings


def test_bloom_filters_exclude_absent_values_only(warehouse):
    rows = pa.table({"n": range(0, 4000, 2), "s": [f"s{i}" for i in range(0, 4000, 2)]})
    (entry,) = write(
        warehouse, rows, parquet={f"bloom-filter-enabled.column.{name}": "true" for name in "ns"}
    )
    probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?)"
    for name, spell in (("n", int), ("s", "s{}".format)):
        excluded = [duckdb.execute(probe, [local(entry), name, spell(i)]).fetchone()[0] for i in range(40)]
        assert not any(excluded[0::2])
        assert sum(excluded[1::2]) >= 18


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_metrics_and_statistics_are_exact(warehouse, varied, file_format):
    options = [
        "--property=write.metadata.metrics.default=full",
        f"--property=write.format.default={file_format}",
    ]
    (entry,) = write(warehouse, varied, *options, parquet=SMALL_PAGES)
    schema = warehouse.pyiceberg("db.t").schema()
    flat = varied.flatten()
    for name in flat.column_names:
        field, column = schema.find_field(name), flat[name]
        if pa.types.is_nested(column.type):
            continue
        assert entry.value_counts[field.field_id] == len(column)
        assert entry.null_value_counts[field.field_id] == column.null_count, name
        bounds = [side.get(field.field_id) for side in (entry.lower_bounds, entry.upper_bounds)]
        found = [None if bound is None else from_bytes(field.field_type, bound) for bound in bounds]
        assert pa.array(found, column.type).to_pylist() == list(pc.min_max(column).as_py().values()), name
    assert schema.find_field("pair_few.b.element").field_id not in entry.value_counts
    if file_format == "parquet":
        file = pq.ParquetFile(local(entry))
        assert len(entry.split_offsets) == file.num_row_groups > 3
        for name in ("int_many", "dec9_few", "dec25_mixed", "double_many", "text_mixed", "fixed_many"):
            for i, chunk in enumerate(chunks(entry, name)):
                column = file.read_row_group(i, [name])[name]
                assert [chunk.statistics.min, chunk.statistics.max] == list(
                    pc.min_max(column).as_py().values()
                )
                assert chunk.statistics.null_count == column.null_count


def test_bounds_at_the_edges(warehouse):
    cases = {
        "some_nan": ([3.0, math.nan] * 50, 3.0, 3.0, 50),
        "all_nan": ([math.nan] * 100, None, None, 100),
        "zeros": ([0.0, -0.0] * 50, -0.0, 0.0, 0),
        "cut": (["abc"] * 100, "ab", "ac", None),
        "surrogates": (["a\ud7ffz"] * 100, "a\ud7ff", "a\ue000", None),
        "carried": (["a\U0010ffffz"] * 100, "a\U0010ffff", "b", None),
        "unbounded": (["\U0010ffff" * 3] * 100, "\U0010ffff" * 2, None, None),
        "bytes": ([b"\x01\xff\x00"] * 100, b"\x01\xff", b"\x02", None),
    }
    rows = pa.table({name: case[0] for name, case in cases.items()})
    (entry,) = write(warehouse, rows, "--property=write.metadata.metrics.default=truncate(2)")
    for field in warehouse.pyiceberg("db.t").schema().fields:
        bounds = [side.get(field.field_id) for side in (entry.lower_bounds, entry.upper_bounds)]
        found = [None if bound is None else from_bytes(field.field_type, bound) for bound in bounds]
        assert repr((*found, entry.nan_value_counts.get(field.field_id))) == repr(cases[field.name][1:])
    assert not chunks(entry, "some_nan")[0].statistics.has_min_max


def test_metrics_modes(warehouse):
    modes = {"max-inferred-column-defaults": 2, "column.a": "counts", "column.e": "full"}
    options = [f"--property=write.metadata.metrics.{key}={value}" for key, value in modes.items()]
    (entry,) = write(warehouse, pa.table({name: ["x" * 20] for name in "abcde"}), "--sort-by=d", *options)
    assert set(entry.value_counts) == set(entry.column_sizes) == {1, 2, 4, 5}
    assert {key: len(bound) for key, bound in entry.lower_bounds.items()} == {2: 16, 4: 16, 5: 20}


def test_files_roll_at_the_target_size_in_order(warehouse):
    rng = random.Random(3)
    rows = pa.table({"id": range(60_000), "text": [f"{rng.random()} and a constant" for _ in range(60_000)]})
    entries = write(warehouse, rows, "--property=write.target-file-size-bytes=100000")
    entries.sort(key=lambda entry: read(entry)["id"][0].as_py())
    assert pa.concat_tables(map(read, entries)).equals(rows)
    assert len(entries) > 4
    assert all(90_000 < entry.file_size_in_bytes < 115_000 for entry in entries[:-1])
    assert all(Path(local(entry)).stat().st_size == entry.file_size_in_bytes for entry in entries)


@pytest.mark.parametrize(
    "column", ["flag_few", "int_few", "float_few", "double_few", "dec25_few", "text_mixed", "fixed_mixed"]
)
def test_sort_orders(warehouse, varied, column):
    rows = varied.select(["id", column, "long_mixed", "text_few", "lists_many", "map_few"])
    order = f"{column} desc nulls first, text_few asc nulls last, long_mixed desc nulls last"
    (entry,) = write(warehouse, rows, "--sort-by", order)
    expected = duckdb.from_arrow(rows).order(f"{order}, id").select("id").to_arrow_table()
    assert_same(read(entry), rows.take(expected["id"]))
    assert entry.sort_order_id == 1


def test_partitions_hold_the_rows_that_pyiceberg_puts_there(warehouse, varied):
    transforms = {
        "int_few": "truncate(1000, {})",
        "long_few": "bucket(3, {})",
        "dec9_few": "truncate(50, {})",
        "dec25_few": "bucket(2, {})",
        "date_few": "months({})",
        "stamp_few": "hours({})",
        "stamp_many": "years({})",
        "stamp_mixed": "days({})",
        "text_many": "truncate(2, {})",
        "bytes_many": "bucket(5, {})",
        "flag_many": "{}",
    }
    rows = varied.select(list(transforms)).slice(900, 130)
    entries = write(warehouse, rows, "--partition-by", ", ".join(t.format(n) for n, t in transforms.items()))
    table = warehouse.pyiceberg("db.t")
    assert sum(entry.record_count for entry in entries) == len(rows)
    for entry in entries:
        found = read(entry)
        for index, field in enumerate(table.spec().fields):
            source = table.schema().find_field(field.source_id)
            transform = field.transform.transform(source.field_type)
            for value in found[source.name]:
                plain = (
                    value.value
                    if value.is_valid and isinstance(value.as_py(), datetime.date)
                    else value.as_py()
                )
                assert transform(plain) == entry.partition[index], field


@pytest.mark.parametrize("order", [[], ["--sort-by", "text"]])
def test_many_partitions_with_little_memory_and_few_descriptors(warehouse, tmp_path, order):
    query = "SELECT i id, (hash(i) % 300)::int part, repeat(md5(i::text), 8) AS text FROM range(300000) t(i)"
    rows = duckdb.sql(query)
    rows.write_parquet(str(tmp_path / "rows.parquet"), row_group_size=10_000)
    command = warehouse.command("write", "db.t", tmp_path / "rows.parquet", "--partition-by=part", *order)
    subprocess.run(
        [*command, "--memory=128MiB", "--threads=2"],
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    entries = sorted(
        (task.file for task in warehouse.pyiceberg("db.t").scan().plan_files()), key=lambda e: e.partition[0]
    )
    assert [entry.partition[0] for entry in entries] == list(range(300))
    assert_same(
        pa.concat_tables(map(read, entries)),
        rows.order("part, text" if order else "part, id").to_arrow_table(),
    )


def test_object_storage_paths_are_pyicebergs(warehouse, tmp_path):
    options = ["--property=write.object-storage.enabled=true", f"--property=write.data.path={tmp_path}/lake"]
    (entry,) = write(warehouse, pa.table({"k": ["a/b c"]}), "--partition-by=k", *options)
    relative = f"k=a%2Fb+c/{Path(local(entry)).name}"
    hashed = warehouse.pyiceberg("db.t").location_provider()._compute_hash(relative)
    context = "/".join(warehouse.pyiceberg("db.t").location().split("/")[-2:])
    assert local(entry) == f"{tmp_path}/lake/{hashed}/{context}/{relative}"
