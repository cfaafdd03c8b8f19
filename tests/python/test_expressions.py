"""Random expressions give what they give in Spark: the same value, of the same type, or an error."""

import itertools
import re
import subprocess
from decimal import Decimal
from random import Random

import pyarrow.parquet
import pytest
from differential.functions import FAILING_FORMS, FORMS, draw_calls, draw_regex_call, draw_table
from differential.values import KINDS, Column, arrow_rows, draw_test, literal, sql_rows

pytestmark = pytest.mark.spark

COLUMNS = [Column(n, f"c{n}", name) for n, name in enumerate(KINDS) if "<" not in name]
COLUMNS.append(Column(99, "info.n", "int"))
NUMBER_TYPES = ["int", "bigint", "float", "double", "decimal(9,2)", "decimal(20,2)"]
CONSTANTS = ["2", "-7", "3000000000", "0.5", "-12.345", "1e2", "0.1F", "7L", "1234567890123456789.0123456789"]


def named(random, types):
    return random.choice([column.name for column in COLUMNS if column.type in types])


def number(random, depth):
    if depth == 0:
        return named(random, NUMBER_TYPES) if random.random() < 0.7 else random.choice(CONSTANTS)
    a, b = number(random, depth - 1), number(random, random.randrange(depth))
    target = random.choice([*NUMBER_TYPES, "decimal(38,10)"])
    forms = [f"({a} {symbol} {b})" for symbol in "+-*"]
    forms += [f"({a} {symbol} {random.choice([b, *CONSTANTS])})" for symbol in "/%"]
    return random.choice([*forms, f"-({a})", f"coalesce({a}, {b})", f"CAST({a} AS {target})"])


def condition(random, depth):
    if depth == 0:
        comparison = random.choice(["=", "<>", "<", ">=", "<=>"])
        times = ["date", "timestamp_ltz", "timestamp_ntz"]
        forms = [
            f"{number(random, 0)} {comparison} {number(random, 0)}",
            f"{named(random, times)} {comparison} {named(random, times)}",
            f"{number(random, 0)} IN ({number(random, 0)}, 1, NULL)",
            f"isnan({named(random, ['float', 'double'])})",
        ]
        return random.choice(forms) if random.random() < 0.5 else draw_test(random, random.choice(COLUMNS))
    a, b = condition(random, depth - 1), condition(random, 0)
    return random.choice([f"({a}) AND ({b})", f"({a}) OR ({b})", f"NOT ({a})", f"({a}) IS NOT TRUE"])


def conversion(random):
    time = named(random, ["date", "timestamp_ltz", "timestamp_ntz"])
    column = random.choice([column for column in COLUMNS if column.type != "binary"])
    forms = [
        f"CAST({time} AS {random.choice(['date', 'timestamp_ltz', 'timestamp_ntz'])})",
        f"{time} - INTERVAL 36 HOURS",
        f"CAST(CAST({column.name} AS string) AS {column.type})",
        f"{column.name} || '|' || {named(random, ['string'])}",
        f"CAST({named(random, ['int', 'double', 'decimal(9,2)'])} AS boolean)",
        f"CAST({named(random, ['timestamp_ltz', 'boolean'])} AS bigint)",
    ]
    return random.choice(forms)


def prints_as(expression, kind, value):
    """Java 17 prints some large floats with more digits than they need."""
    ours, theirs = f"CAST({expression} AS string)", literal(value, "string")
    if kind not in ("float", "double") or "E" not in (value or ""):
        return f"{ours} <=> {theirs}"
    return f"({expression}) <=> CAST({theirs} AS {kind}) AND length({ours}) <= {len(value)}"


def draw_rows(random):
    plain, member = COLUMNS[:-1], COLUMNS[-1]
    return [
        {"id": n, "info": {"n": member.draw(random)} if n % 5 else None}
        | {c.name: c.draw(random) for c in plain}
        for n in range(12)
    ]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.deep) for seed in range(1, 16))])
def test_expressions_agree_with_spark(warehouse, spark, tmp_path, seed):
    from pyspark.errors import PySparkException

    random = Random(seed)
    rows = draw_rows(random)
    pyarrow.parquet.write_table(arrow_rows(COLUMNS, rows), tmp_path / "rows.parquet")
    warehouse.run("write", "db.t", tmp_path / "rows.parquet")
    in_memory = spark.sql(f"SELECT * FROM {sql_rows(COLUMNS, rows)}")

    disagreements, computed = [], 0
    for _ in range(150):
        depth = random.randint(0, 2)
        expression = random.choice([number(random, depth + 1), condition(random, depth), conversion(random)])
        text = f"CAST({expression} AS string)"
        try:
            values = in_memory.selectExpr("id", text).collect()
        except PySparkException:
            warehouse.run("scan", "db.t", "--count", "--where", f"{text} IS NULL", code=2)
            continue
        kind = in_memory.selectExpr(expression).schema[0].dataType.simpleString()
        wrong = " OR ".join(f"id = {n} AND NOT ({prints_as(expression, kind, value)})" for n, value in values)
        command = warehouse.command("scan", "db.t", "--select", "id", "--format", "csv", "--where", wrong)
        done = subprocess.run(command, capture_output=True, text=True)
        # Spark makes these null.
        if re.search(r"cannot cast (NaN|-?Infinity) to decimal", done.stderr):
            continue
        assert done.returncode == 0, f"{expression}: {done.stderr}"
        computed += 1
        if ids := list(map(int, done.stdout.split()[1:])):
            disagreements.append((expression, rows[ids[0]], dict(values)[ids[0]]))
    assert not disagreements
    assert computed > 100


def plain(value):
    """The same for a value from Spark and from PyArrow, and equal only for the same value."""
    if hasattr(value, "asDict"):
        value = value.asDict()
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list) and value and isinstance(value[0], tuple) and not hasattr(value[0], "asDict"):
        value = sorted(value, key=lambda entry: entry[0])
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return value
    return repr(bytes(value) if isinstance(value, bytearray) else value)


class Comparison:
    """Computes calls over the same rows in both engines."""

    def __init__(self, warehouse, spark, table, folder):
        self.warehouse, self.table, self.tables = warehouse, table, itertools.count()
        self.path = folder / "rows.parquet"
        pyarrow.parquet.write_table(table, self.path)
        warehouse.run("write", "db.t", self.path)
        spark.conf.set("spark.sql.variable.substitute", "false")
        self.rows = spark.createDataFrame(table, spark.read.parquet(str(self.path)).schema)

    def calve_types(self, calls):
        """The message that refuses a filter tells its type."""
        members = ", ".join(f"'r{n}', {call}" for n, call in enumerate(calls))
        message = self.warehouse.run("scan", "db.t", "--where", f"named_struct({members})", code=2)
        found = re.search(r"but this is struct<(.*)> \(column", message)
        assert found, message
        return [
            name.replace(" ", "").replace("timestamptz", "timestamp")
            for name in re.split(r"(?:^|, )r\d+: ", found[1])[1:]
        ]

    def calve_values(self, calls, types):
        name = f"db.r{next(self.tables)}"
        self.warehouse.run("write", name, self.path)
        self.warehouse.run(
            "alter", name, "add columns " + ", ".join(f"r{n} {kind}" for n, kind in enumerate(types))
        )
        self.warehouse.run(
            "update", name, "--where=true", *(f"--set=r{n} = {call}" for n, call in enumerate(calls))
        )
        result = self.warehouse.scan(name).sort_by("id")
        return [result[f"r{n}"].to_pylist() for n in range(len(calls))]

    def disagreements(self, calls):
        types = [field.dataType.simpleString() for field in self.rows.selectExpr(*calls).schema]
        found = [
            (call, theirs, ours)
            for call, theirs, ours in zip(calls, types, self.calve_types(calls), strict=True)
            if theirs != ours
        ]
        # Python has no times beyond the years 1 to 9999.
        is_time = [kind.startswith(("date", "timestamp")) for kind in types]
        calls = [
            f"CAST({call} AS string)" if time else call for call, time in zip(calls, is_time, strict=True)
        ]
        types = ["string" if time else kind for kind, time in zip(types, is_time, strict=True)]
        expected = zip(*self.rows.selectExpr(*calls).collect(), strict=True)
        for call, theirs, ours in zip(calls, expected, self.calve_values(calls, types), strict=True):
            wrong = [n for n, (a, b) in enumerate(zip(theirs, ours, strict=True)) if plain(a) != plain(b)]
            inputs = [name for name in self.table.column_names if name in re.findall(r"\w+", call)]
            found += [
                (call, self.table.select(inputs).slice(n, 1).to_pylist(), theirs[n], ours[n])
                for n in wrong[:3]
            ]
        return found

    def fails_in_spark(self, call):
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import AnalysisException, PySparkException

        try:
            self.rows.selectExpr(f"CAST({call} AS string)").collect()
        except AnalysisException:
            raise
        except (PySparkException, Py4JJavaError):
            return True
        return False


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.deep) for seed in range(1, 16))])
def test_functions_agree_with_spark(warehouse, spark, tmp_path, seed):
    random = Random(seed)
    comparison = Comparison(warehouse, spark, draw_table(random, 60), tmp_path)
    variants = [draw_calls(random, form) for form in FORMS]
    calls = [call for some in variants for call in (some if seed else [random.choice(some)])]
    calls += [draw_regex_call(random) for _ in range(300 if seed else 30)]
    failures = 0
    for form in FAILING_FORMS * (4 if seed else 1):
        call = f"if(id = {random.randrange(60)}, {draw_calls(random, form)[0]}, NULL)"
        if comparison.fails_in_spark(call):
            failures += 1
            assert "(column" not in warehouse.run(
                "scan", "db.t", "--count", "--where", f"{call} IS NULL", code=2
            )
        else:
            calls.append(call)
    disagreements = [
        found for some in itertools.batched(calls, 200) for found in comparison.disagreements(some)
    ]
    assert not disagreements, "\n".join(map(repr, disagreements))
    assert failures > 2
