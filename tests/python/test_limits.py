"""Large input is taken, oversized input is refused under caps, and nothing leaves the warehouse."""

import gzip
import json
import resource
import zlib
from urllib.parse import urlparse

import pytest
from faults import run_with_limits

MIB = 1 << 20
CPU_SECONDS = 20


def repeated(start, unit, mebibytes):
    """As gzip, of many members."""
    return gzip.compress(start) + gzip.compress(unit * (MIB // len(unit))) * mebibytes


def varint(number):
    number, out = number << 1, b""
    while number >= 0x80:
        number, out = number >> 7, out + bytes([number & 0x7F | 0x80])
    return out + bytes([number])


def avro(field_type, block, codec="null"):
    def sized(text):
        return varint(len(text)) + text

    schema = f'{{"type":"record","name":"r","fields":[{{"name":"a","type":{field_type}}}]}}'
    header = b"".join(sized(text.encode()) for text in ("avro.schema", schema, "avro.codec", codec))
    return b"Obj\x01" + varint(2) + header + varint(0) + b"s" * 16 + varint(1) + sized(block) + b"s" * 16


def deflated_zeros(mebibytes):
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes + packer.flush()


def nested_avro_type(depth):
    return '{"type":"array","items":' * depth + '"int"' + "}" * depth


def alias_bomb():
    lines = [f"k{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 10)}]" for i in range(12)]
    return "\n".join(lines).encode()


WRITE, INGEST, SCAN = ["write", "db.t"], ["ingest", "--once"], ["scan"]
OVERSIZED = {
    "endless.csv.gz": (WRITE, lambda: repeated(b'a,b\n1,"', b"x", 20_000), "longer than 128 MiB"),
    "endless.jsonl.gz": (WRITE, lambda: repeated(b'{"a":"', b"x", 20_000), "longer than 128 MiB"),
    "endless-array.json.gz": (WRITE, lambda: repeated(b'[{"a":[', b"1,", 20_000), "longer than 128 MiB"),
    "wide.csv": (WRITE, lambda: ",".join(f"c{i}" for i in range(1_000_000)).encode() + b"\n", "20000"),
    "wide.jsonl": (WRITE, lambda: json.dumps({f"c{i}": 1 for i in range(1_000_000)}).encode(), "20000"),
    "deep.jsonl": (WRITE, lambda: b'{"a":' * 1_000_000 + b"1" + b"}" * 1_000_000, "64 levels"),
    "deep.avro": (WRITE, lambda: avro(nested_avro_type(100_000), b"\0"), "deep"),
    "nulls.avro": (
        WRITE,
        lambda: avro('{"type":"array","items":"null"}', varint(1 << 60) + b"\0"),
        "nulls.avro",
    ),
    "long-string.avro": (WRITE, lambda: avro('"string"', varint(1 << 40)), "damaged"),
    "deep.metadata.json": (SCAN, lambda: b'{"a":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}", "deep"),
    "aliases.yaml": (INGEST, alias_bomb, "too "),
    "deep.yaml": (INGEST, lambda: b"name: " + b"[" * 1_000_000, "deep.yaml"),
    "huge.yaml": (INGEST, lambda: b"#" * 5 * MIB, "too large"),
}
EXPANDING = {
    "bomb.avro": (WRITE, lambda: avro('"string"', deflated_zeros(20_000), "deflate"), "limit of 1 GiB"),
    "bomb.gz.metadata.json": (SCAN, lambda: repeated(b"{", b" ", 20_000), "limit of 2 GiB"),
}


def assert_refused(warehouse, arguments, message, mebibytes=1024):
    limits = {resource.RLIMIT_DATA: mebibytes * MIB, resource.RLIMIT_CPU: CPU_SECONDS}
    done = run_with_limits(warehouse.command(*arguments), limits)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr) < 1000, done.stderr[:1000]
    assert not list(warehouse.path.rglob("*.parquet"))


@pytest.mark.parametrize(
    "name", [*OVERSIZED, *(pytest.param(name, marks=pytest.mark.deep) for name in EXPANDING)]
)
def test_an_oversized_file_is_refused(warehouse, tmp_path, name):
    arguments, make, message = (OVERSIZED | EXPANDING)[name]
    (tmp_path / name).write_bytes(make())
    assert_refused(
        warehouse, [*arguments, tmp_path / name, "--threads=2"], message, 5120 if name in EXPANDING else 1024
    )


@pytest.mark.parametrize(
    "text", ["(" * 100_000, "not " * 30_000 + "true", "a" + "+1" * 50_000 + ">0"], ids=lambda text: text[:3]
)
def test_an_oversized_expression_is_refused(warehouse, text):
    warehouse.run("create", "db.t", "--schema", "a int")
    assert_refused(warehouse, ["scan", "db.t", "--where", text], "deep")


def test_an_oversized_type_is_refused(warehouse):
    assert_refused(warehouse, ["create", "db.t", "--schema", "a " + "array<" * 20_000], "deep")


def nested(depth):
    return {"a": nested(depth - 1) if depth else 1}


@pytest.mark.parametrize(
    "make",
    [lambda: {"a": "x" * 100 * MIB}, lambda: nested(40), lambda: {f"c{i}": i for i in range(5000)}],
    ids=["100 MiB", "40 levels", "5000 columns"],
)
def test_a_large_record_is_taken(warehouse, tmp_path, make):
    record = make()
    (tmp_path / "a.jsonl").write_text(json.dumps(record) + "\n")
    warehouse.run("write", "db.t", tmp_path / "a.jsonl")
    is_same = json.loads(warehouse.run("scan", "db.t", "--format=jsonl")) == record
    assert is_same


def test_a_type_that_changes_after_a_million_rows(warehouse, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("number,text\n" + "1,2\n" * 1_100_000 + "1.5,A7\n")
    error = warehouse.run("write", "db.typed", path, "--schema", "number bigint, text string", code=2)
    assert "line 1100002, column 'number': '1.5'" in error
    assert warehouse.json("write", "db.t", path)["rows_written"] == 1_100_001
    assert warehouse.scan("db.t", "--where", "number <> 1").to_pylist() == [{"number": 1.5, "text": "A7"}]


ESCAPES = [
    "..",
    ".",
    "../../..",
    "/",
    "a/../../../x",
    "..\\..\\x",
    "%2e%2e%2f%2e%2e",
    "file:///x",
    "a\n../x",
    "~",
]


@pytest.fixture
def fenced(each_warehouse, tmp_path, monkeypatch):
    """A warehouse deep inside the test's folder, and a check that nothing has been made beside it."""
    warehouse = type(each_warehouse)(tmp_path / "1/2/3/4/5/warehouse", each_warehouse.kind)
    warehouse.path.mkdir(parents=True)
    monkeypatch.chdir(warehouse.path.parent)
    yield warehouse
    outside = {path for path in tmp_path.rglob("*") if not path.is_relative_to(warehouse.path)}
    assert outside <= set(warehouse.path.parents)


def assert_inside_its_folder(warehouse, table):
    location = urlparse(warehouse.json("describe", table)["location"], allow_fragments=False).path
    assert location.startswith(f"{warehouse.path}/") and not {".", ".."} & set(location.split("/"))
    for path in warehouse.scan(table, "--select", "_file")["_file"].to_pylist():
        assert path.startswith(f"file://{location}/data/") and ".." not in path.split("/")


def test_no_name_leaves_the_warehouse(fenced):
    taken = 0
    for text in ESCAPES:
        for table in (f"db.`{text}`", f"`{text}`.t"):
            done = run_with_limits(fenced.command("write", table, "-"), {}, input="id\n1\n")
            if done.returncode == 0:
                assert_inside_its_folder(fenced, table)
                taken += 1
            else:
                assert done.returncode == 2 and "cannot be used" in done.stderr, done.stderr
    assert taken == 4


def test_no_partition_value_or_column_name_leaves_the_table(fenced):
    rows = [{"../../k": text} for text in ESCAPES]
    fenced.run("write", "db.t", "-", "--partition-by", "`../../k`", stdin="\n".join(map(json.dumps, rows)))
    assert sorted(fenced.scan("db.t")["../../k"].to_pylist()) == sorted(ESCAPES)
    assert_inside_its_folder(fenced, "db.t")
