"""Two tables that go through the same steps, and the checks that they stay alike."""

import pyarrow.parquet

from differential.values import comparable, for_spark

LINEAGE = "id, _row_id, _last_updated_sequence_number"


def rows_of(table):
    return sorted(map(comparable, table.to_pylist()), key=lambda row: row["id"])


class Twin:
    def __init__(self, name, warehouse, spark):
        self.name = name
        self.warehouse = warehouse
        self.spark = spark
        self.iceberg = spark._jvm.org.apache.iceberg
        self.java = None
        self.heads = []  # For each step, the snapshot of its ref afterwards.

    def run(self, step, engine):
        def filled(text):
            snapshot = "" if step.snapshot is None else str(self.heads[step.snapshot])
            return text.replace("$TABLE", self.name).replace("$SNAPSHOT", snapshot)

        if engine == "calve":
            path = self.warehouse.path.parent / "rows.parquet"
            if step.rows is not None:
                pyarrow.parquet.write_table(step.rows, path)
            self.warehouse.run(*(filled(word).replace("$ROWS", str(path)) for word in step.calve))
        elif callable(step.spark):
            step.spark(self.iceberg, self.java)
        else:
            self.run_sql(filled(step.spark), step.spark_settings)
        self.java = self.iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, self.name)
        head = self.java.snapshot(step.ref)
        self.heads.append(head and head.snapshotId())

    def run_sql(self, statement, settings):
        if "$COLUMNS" in statement:
            schema = self.spark.table(self.name).schema
            members = ", ".join(f"'{name}', info.{name}" for name in schema["info"].dataType.names)
            info = f"if(info IS NULL, NULL, named_struct({members}))"
            statement = statement.replace(
                "$COLUMNS", ", ".join(info if n == "info" else n for n in schema.names)
            )
        # Otherwise Spark fails on an update or a delete whose filter has an expression before BETWEEN.
        settings = settings | {"spark.sql.alwaysInlineCommonExpr": "true"}
        for key, value in settings.items():
            self.spark.conf.set(key, value)
        self.spark.sql(statement)
        for key in settings:
            self.spark.conf.unset(key)

    def definition(self):
        """As Java reads it, ids included."""
        java = self.java
        properties = {key: value for key, value in dict(java.properties()).items() if "mode" in key}
        refs = {name: ref.isBranch() for name, ref in dict(java.refs()).items()}
        version = self.iceberg.TableUtil.formatVersion(java)
        fields = self.iceberg.SchemaParser.toJson(java.schema()).split('"fields"', 1)[1]
        return fields, java.spec().toString(), java.sortOrder().toString(), properties, refs, version

    def query(self, ref, columns="*", where="true"):
        at = "" if ref == "main" else f"VERSION AS OF '{ref}'"
        return f"SELECT {columns} FROM {self.name} {at} WHERE {for_spark(where)}"

    def by_calve(self, ref, *options):
        return rows_of(self.warehouse.scan(self.name, *([] if ref == "main" else ["--ref", ref]), *options))


class Twins:
    """Spark alone writes the `reference` table; either engine may write the `tested` one."""

    def __init__(self, warehouse, spark):
        self.spark = spark
        self.tested = Twin("db.tested", warehouse, spark)
        self.reference = Twin("db.reference", warehouse, spark)
        self.row_ids = {}  # By ref and `id`.

    def run(self, step, engine):
        self.reference.run(step, "spark")
        self.tested.run(step, engine)
        assert self.tested.definition() == self.reference.definition()

    def check_reads(self, ref, where=None):
        """Returns the number of rows. With `where`, the engines must also agree on that filter."""
        reads = [(twin, text) for text in ("true", where) if text for twin in (self.reference, self.tested)]
        queries = (twin.query(ref, f"{n} AS read, *", text) for n, (twin, text) in enumerate(reads))
        found = rows_of(self.spark.sql(" UNION ALL ".join(queries)).toArrow())
        by_spark = [[] for _ in reads]
        for row in found:
            by_spark[row.pop("read")].append(row)
        for n, (twin, text) in enumerate(reads):
            expected = by_spark[n - n % 2]
            assert by_spark[n] == expected, f"Spark reads {twin.name} at {ref} where {text}"
            assert twin.by_calve(ref, "--where", text) == expected, (
                f"Calve reads {twin.name} at {ref} where {text}"
            )
        return len(by_spark[0])

    def check_lineage(self, step):
        rows = rows_of(self.spark.sql(self.tested.query(step.ref, LINEAGE)).toArrow())
        for row in rows:
            # By the spec a row without an id has no sequence number. Java's Avro reader gives it one.
            if row["_row_id"] is None:
                row["_last_updated_sequence_number"] = None
        assert self.tested.by_calve(step.ref, "--select", LINEAGE.replace(" ", "")) == rows
        row_ids = {row["id"]: row["_row_id"] for row in rows if row["_row_id"] is not None}
        assert len(set(row_ids.values())) == len(row_ids), "two rows share a row id"
        if step.keeps_row_ids:
            before = self.row_ids.get(step.ref, {})
            kept = {row["id"]: row["_row_id"] for row in rows if row["id"] in before}
            assert kept.items() <= before.items(), "a row id changed"
        self.row_ids[step.ref] = row_ids
