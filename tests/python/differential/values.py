"""Column types, the awkward values that rows hold, and filters over them."""

import datetime as dt
import math
from dataclasses import dataclass, replace
from decimal import Decimal

import pyarrow as pa


def instants(zone):
    texts = [
        "1969-12-31T23:59:58.999999",  # ORC cannot hold the second after it.
        "1970-01-01",
        "2024-02-29T23:30",
        "2024-03-01",
        "2025-01-01T00:59:59",
    ]
    return [dt.datetime.fromisoformat(text).replace(tzinfo=zone) for text in texts]


REALS = [0.0, -0.0, 1.5, -2.25, 0.10000000149011612, math.nan, math.inf]
DECIMALS = [Decimal(text) for text in ["-1.28", "-0.01", "0.00", "1.50", "10.65", "99999.99"]]
TIME_TERMS = ["years({})", "months({})", "days({})", "hours({})", "bucket(2, {})"]


@dataclass(frozen=True)
class Kind:
    arrow: pa.DataType
    values: list
    terms: list
    assignments: list
    wider: str | None = None


def whole(arrow, values, wider=None):
    terms = ["{}", "bucket(3, {})", "truncate(10, {})"]
    return Kind(arrow, values, terms, ["{} % 7 + 1", "coalesce({}, 3)", "{} / 2"], wider)


def decimal(precision, wider=None):
    terms = ["{}", "bucket(3, {})", "truncate(50, {})"]
    return Kind(pa.decimal128(precision, 2), DECIMALS, terms, ["{} * 0.333", "-{}", "{} / 3"], wider)


KINDS = {
    "int": whole(pa.int32(), [-11, -1, 0, 1, 2, 10, 2**31 - 1], "bigint"),
    "bigint": whole(pa.int64(), [-11, 0, 1, 10, 2**31 - 1, 2**53 + 1]),
    "float": Kind(pa.float32(), REALS, [], ["{} * 0.5", "-{}"], "double"),
    "double": Kind(pa.float64(), REALS, [], ["{} / 3", "-{}"]),
    "decimal(9,2)": decimal(9, "decimal(20,2)"),
    "decimal(20,2)": decimal(20),
    "boolean": Kind(pa.bool_(), [True, False], ["{}"], ["NOT {}"]),
    "string": Kind(
        pa.string(),
        ["", "a", "ab", "a/b c", "null", "it's", "é💰", "a" * 20 + "z"],
        ["{}", "bucket(3, {})", "truncate(1, {})"],
        ["{} || 'x'", "CAST(id AS string)"],
    ),
    "binary": Kind(pa.binary(), [b"\x00", b"\x7f\x80", b"\xff" * 18], ["bucket(2, {})"], []),
    "date": Kind(pa.date32(), [time.date() for time in instants(None)], ["{}", *TIME_TERMS[:3]], ["{} + 1"]),
    "timestamp_ltz": Kind(pa.timestamp("us", "UTC"), instants(dt.UTC), TIME_TERMS, ["{} + INTERVAL 1 HOUR"]),
    "timestamp_ntz": Kind(pa.timestamp("us"), instants(None), TIME_TERMS, ["{} - INTERVAL 1 DAY"]),
    "array<int>": Kind(pa.list_(pa.int32()), [[], [1, None], [2]], [], []),
    "map<string, int>": Kind(pa.map_(pa.string(), pa.int32()), [[], [("a", 1), ("b", None)]], [], []),
}


@dataclass(frozen=True)
class Column:
    """`serial` stays through renames. A member of the struct `info` has a name with a dot."""

    serial: int
    name: str
    type: str
    required: bool = False

    @property
    def kind(self):
        return KINDS[self.type]

    @property
    def is_member(self):
        return "." in self.name

    @property
    def is_primitive(self):
        return "<" not in self.type

    @property
    def leaf(self):
        return self.name.split(".")[-1]

    def draw(self, random):
        return None if not self.required and random.random() < 0.15 else random.choice(self.kind.values)


def literal(value, type_name):
    """SQL that both engines read as this value, of exactly this type."""
    if value is None:
        return f"CAST(NULL AS {type_name})"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if type_name.startswith("array"):
        return f"CAST(array({', '.join(literal(item, 'int') for item in value)}) AS {type_name})"
    if type_name.startswith("map"):
        entries = ", ".join(f"'{key}', {literal(item, 'int')}" for key, item in value)
        return f"CAST(map({entries}) AS {type_name})"
    text = str(value).replace("'", "\\'")
    return f"'{text}'" if type_name == "string" else f"CAST('{text}' AS {type_name})"


def constant(random, column):
    """As a user would write it: often of another type than the column."""
    value = random.choice(column.kind.values)
    if isinstance(value, bool | bytes) or random.random() < 0.3:
        return literal(value, column.type)
    if isinstance(value, dt.date):
        return f"'{value}'"
    if isinstance(value, int | Decimal):
        return str(value + random.choice([0, 0, Decimal("0.5")]))
    return literal(value, column.type)


def draw_test(random, column):
    # Java's pruning forgets that NaN is above every bound, and that the two zeros are equal. It does not
    # prune by a product.
    subject = f"({column.name} * 1)" if column.type in ("float", "double") else column.name
    negation = random.choice(["", "", "NOT "])
    first, second = constant(random, column), constant(random, column)
    forms = [
        f"{subject} {random.choice(['=', '<>', '<', '<=', '>', '>=', '<=>'])} {first}",
        f"{subject} {random.choice(['=', '<', '>='])} {first}",
        f"{subject} {negation}IN ({first}, {second})",
        f"{subject} {negation}BETWEEN {first} AND {second}",
        f"{subject} IS {negation}NULL",
    ]
    if column.type == "string":
        forms.append(f"{subject} {negation}LIKE '{random.choice(['a%', '%b%', 'a_', 'é%'])}'")
    return random.choice(forms)


def draw_filter(random, columns, last_id):
    def one():
        if random.random() < 0.3:
            start = random.randint(0, last_id)
            return random.choice([f"id % 3 = {start % 3}", f"id BETWEEN {start} AND {start + 8}"])
        return draw_test(random, random.choice([column for column in columns if column.is_primitive]))

    return random.choice([one(), one(), f"{one()} AND {one()}", f"{one()} OR {one()}", f"NOT ({one()})"])


def for_spark(where):
    """The same filter. Java still prunes by it, but cannot take it for granted in a whole partition: it
    counts a null partition value as below every other, and would delete those rows by `c < 0`."""
    return f"({where}) AND array_contains(array({where}), true)"


def members_of(columns):
    return [replace(column, name=column.leaf) for column in columns if column.is_member]


def info_type(columns):
    return f"struct<{', '.join(f'{member.name}: {member.type}' for member in members_of(columns))}>"


def arrow_rows(columns, rows):
    """A row maps `id`, `info` and the names of the other columns to values."""
    fields = [(column.name, column.kind.arrow) for column in columns if not column.is_member]
    info = pa.struct([(member.name, member.kind.arrow) for member in members_of(columns)])
    return pa.Table.from_pylist(rows, pa.schema([("id", pa.int64()), *fields, ("info", info)]))


def sql_rows(columns, rows):
    """A query for the same rows."""
    plain = [column for column in columns if not column.is_member]
    members = members_of(columns)

    def info(values):
        if values is None:
            return literal(
                None, f"struct<{', '.join(f'{member.name}: {member.type}' for member in members)}>"
            )
        pairs = (f"'{member.name}', {literal(values[member.name], member.type)}" for member in members)
        return f"named_struct({', '.join(pairs)})"

    def tuple_of(row):
        return ", ".join([f"{row['id']}L", *(literal(row[c.name], c.type) for c in plain), info(row["info"])])

    names = ", ".join(["id", *(column.name for column in plain), "info"])
    return f"VALUES {', '.join(f'({tuple_of(row)})' for row in rows)} AS v({names})"


def comparable(value):
    """Equal only for the same value: NaN equals itself, and the two zeros differ."""
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, dict):
        return {name: comparable(member) for name, member in value.items()}
    return value
