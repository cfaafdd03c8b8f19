"""Java Iceberg reads Calve's tables and writes to them, through Spark and, for the types that Spark lacks,
through its own reader."""

import json
import math
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from every_type import assert_rows, for_bounds, for_partitions, load

pytestmark = pytest.mark.spark


def combinations(*in_ci):
    """Each format version with each file format; all but `in_ci` only in the deep run."""
    pairs = [(version, name) for version in (1, 2, 3) for name in ("parquet", "orc", "avro")]
    params = [pytest.param(*pair, marks=() if pair in in_ci else pytest.mark.deep) for pair in pairs]
    return pytest.mark.parametrize(("version", "file_format"), params)


def single_value(column, row):
    """As the spec writes it in JSON."""
    value = column.values[row]
    if column.type == "uuid":
        return str(UUID(bytes=value))
    if column.type.endswith("_ns"):
        seconds = pa.scalar(value // 10**9, pa.timestamp("s")).as_py().isoformat()
        return f"{seconds}.{value % 10**9:09}" + ("+00:00" if "tz" in column.type else "")
    if isinstance(value, bytes):
        return value.hex()
    return (
        value.isoformat()
        if hasattr(value, "isoformat")
        else str(value)
        if isinstance(value, Decimal)
        else value
    )


def sql_literal(column, row):
    value = single_value(column, row)
    if column.type in ("binary", "fixed(2)"):
        return f"X'{value}'"
    spark_type = {"uuid": "string", "timestamptz": "timestamp"}.get(column.type, column.type)
    return f"CAST('{value}' AS {spark_type})"


class JavaTable:
    def __init__(self, spark, name):
        self.iceberg = spark._jvm.org.apache.iceberg
        self.table = self.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
        self.parser = self.iceberg.expressions.ExpressionParser
        self.iterables = self.iceberg.relocated.com.google.common.collect.Iterables

    def expression(self, operation, column, row):
        if column.type.endswith("_ns"):  # Java's parser would take the nanoseconds for microseconds.
            method = {"eq": "equal", "lt": "lessThan", "gt": "greaterThan"}[operation]
            return getattr(self.iceberg.expressions.Expressions, method)(
                column.name, single_value(column, row)
            )
        predicate = {"type": operation, "term": column.name, "value": single_value(column, row)}
        return self.parser.fromJson(json.dumps(predicate), self.table.schema())

    def files(self, expression):
        return self.iterables.size(self.table.newScan().filter(expression).planFiles())

    def ids(self, expression):
        records = self.iceberg.data.IcebergGenerics.read(self.table).where(expression).build()
        return sorted(
            record.getField("id") for record in self.iterables.toArray(records, self.record_class())
        )

    def record_class(self):
        return self.iceberg.data.GenericRecord.create(self.table.schema()).getClass()


def assert_spark_filters(spark, filters):
    """`filters` maps a condition to the ids that meet it. They run as one query."""
    conditions = list(filters)
    selects = [f"SELECT {n} AS n, id FROM db.t WHERE {condition}" for n, condition in enumerate(conditions)]
    found = {condition: [] for condition in conditions}
    for number, row in sorted(spark.sql(" UNION ALL ".join(selects)).collect()):
        found[conditions[number]].append(row)
    assert found == filters


def copy_in_spark(spark, warehouse, columns):
    """Spark appends each row again, and Calve reads both copies."""
    spark.sql(f"INSERT INTO db.t SELECT id + 100, {', '.join(column.name for column in columns)} FROM db.t")
    assert_rows(warehouse.scan("db.t", "--where", "id < 100"), columns)
    theirs = warehouse.scan("db.t", "--where", "id >= 100")
    assert_rows(theirs.set_column(0, "id", pc.subtract(theirs["id"], 100)), columns)


@combinations((1, "parquet"), (2, "orc"), (3, "avro"))
def test_spark_reads_and_writes_every_type(warehouse, spark, version, file_format):
    columns = for_bounds(version, spark_only=True)
    load(warehouse, "db.t", columns, version, file_format)
    assert_rows(spark.table("db.t").toArrow(), columns)
    # Java orders uuids as signed numbers, and Spark as text.
    ordered = [column for column in columns if column.transforms and column.type != "uuid"]
    assert_spark_filters(spark, {f"{c.name} > {sql_literal(c, 2)}": [3, 4, 5] for c in ordered})
    copy_in_spark(spark, warehouse, columns)


@combinations((1, "avro"), (2, "parquet"))
def test_spark_finds_and_agrees_with_every_transform(warehouse, spark, version, file_format):
    columns = for_partitions(version, spark_only=True)
    load(warehouse, "db.t", columns, version, file_format, partitioned=True)
    assert_rows(spark.table("db.t").toArrow(), columns)
    unique = [column for column in columns if column.type != "boolean"]
    assert_spark_filters(spark, {f"{c.name} = {sql_literal(c, 2)}": [2] for c in unique})
    copy_in_spark(spark, warehouse, columns)
    partitions = spark.sql("SELECT record_count FROM db.t.partitions").collect()
    assert [row.record_count for row in partitions] == [2] * 7


@combinations((3, "parquet"), (3, "orc"))
def test_java_prunes_by_the_bounds_of_every_type(warehouse, spark, version, file_format):
    columns = for_bounds(version)
    load(warehouse, "db.t", columns, version, file_format)
    table = JavaTable(spark, "db.t")
    for column in columns:
        if column.type == "uuid":
            assert [table.ids(table.expression("eq", column, row)) for row in (2, 3)] == [[2], [3]]
        elif column.transforms:
            for expression, expected in [(("lt", 3), [0, 1, 2]), (("gt", 2), [3, 4, 5])]:
                condition = table.expression(expression[0], column, expression[1])
                assert table.files(condition) == 2, (column.name, expression)
                assert column.in_spark or table.ids(condition) == expected, (column.name, expression)


@combinations((3, "avro"))
def test_java_prunes_by_the_partitions_of_every_type(warehouse, spark, version, file_format):
    columns = for_partitions(version)
    load(warehouse, "db.t", columns, version, file_format, partitioned=True)
    table = JavaTable(spark, "db.t")
    for column in columns:
        for row in (0, 4):
            value = column.values[row]
            if isinstance(value, float) and math.isinf(value):
                continue
            condition = table.expression("eq", column, row)
            assert table.files(condition) == column.values.count(value), (column.name, row)
            assert column.in_spark or table.ids(condition) == [row], (column.name, row)


@pytest.mark.parametrize(
    ("version", "creator"), [(1, "calve"), (3, "spark"), pytest.param(2, "calve", marks=pytest.mark.deep)]
)
def test_spark_and_calve_take_turns(each_warehouse, jvm, version, creator):
    warehouse, spark = each_warehouse, each_warehouse.attach(jvm)
    ddl = f"""CREATE TABLE db.t (id bigint, at timestamp_ntz) USING iceberg PARTITIONED BY (days(at))
        TBLPROPERTIES ('format-version' = '{version}', 'write.metadata.previous-versions-max' = '1',
                       'write.metadata.delete-after-commit.enabled' = 'true')"""
    spark.sql(ddl) if creator == "spark" else warehouse.run("create", "--ddl", ddl)
    source = warehouse.path.parent / "row.csv"
    for turn in (1, 3, 5):
        source.write_text(f"id,at\n{turn},2026-01-0{turn}T10:00:00\n")
        warehouse.run("write", "db.t", source)
        if turn < 5:
            spark.sql(f"INSERT INTO db.t VALUES ({turn + 1}, TIMESTAMP_NTZ '2026-01-0{turn + 1} 10:00:00')")
    expected = [{"id": day, "at": datetime(2026, 1, day, 10)} for day in range(1, 6)]
    assert warehouse.scan("db.t").sort_by("id").to_pylist() == expected
    assert spark.table("db.t").toArrow().sort_by("id").to_pylist() == expected
    assert len(list(warehouse.path.glob("db/t/metadata/*.metadata.json"))) == 2
    if version == 3:
        assert sorted(spark.sql("SELECT id, _row_id FROM db.t").collect()) == [(i + 1, i) for i in range(5)]

    # A table of the same name must not meet the checksums that Java left beside the old one's files.
    warehouse.run("drop", "db.t")
    assert spark.sql("SHOW TABLES IN db").collect() == []
    warehouse.run("write", "db.t", source)
    assert [row.id for row in spark.sql("SELECT id FROM db.t").collect()] == [5]
