"""Random expressions give what they give in Spark: the same value, of the same type, or an error."""

from random import Random

import pyarrow.parquet
import pytest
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
        computed += 1
        wrong = " OR ".join(f"id = {n} AND NOT {text} <=> {literal(value, 'string')}" for n, value in values)
        if ids := warehouse.scan("db.t", "--where", wrong)["id"].to_pylist():
            disagreements.append((expression, rows[ids[0]], dict(values)[ids[0]]))
    assert not disagreements
    assert computed > 100
