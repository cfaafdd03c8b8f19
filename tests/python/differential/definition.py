"""A table's columns, layout and properties, and random changes to them."""

from dataclasses import replace

from differential.step import Step, alter
from differential.values import KINDS, Column, info_type


class Definition:
    """The table also has `id` and the struct `info`. A change returns None if it cannot apply."""

    def __init__(self, random, version):
        self.random = random
        self.version = version
        self.serials = iter(range(1, 10**6))
        self.columns = [self.new_column(required=random.random() < 0.2) for _ in range(5)]
        self.columns += [self.new_column("info.", name) for name in ("int", "string")]
        self.partitioning = []  # Of (column serial, term).
        self.ever_partitioned = set()
        self.ever_identity = set()
        self.sorted_by = set()
        self.spec = 0  # Counts changes of the partitioning.
        self.mode = "copy-on-write" if version == 1 else "merge-on-read"
        self.dropped_names = []
        self.formats = {"parquet"}  # Those that files may have.
        # Java cannot read a branch whose head is older than the widening of an identity partition's int.
        self.has_branches = False
        self.has_widened_partition = False
        for _ in range(random.randint(1, 2)):
            self.add_partition_field()

    def new_column(self, prefix="", type_name=None, required=False):
        serial = next(self.serials)
        return Column(serial, f"{prefix}c{serial}", type_name or self.random.choice(list(KINDS)), required)

    def column(self, serial):
        return next(column for column in self.columns if column.serial == serial)

    def pick(self, suits=lambda column: True):
        suitable = [column for column in self.columns if suits(column)]
        return self.random.choice(suitable) if suitable else None

    def change(self, column, **changes):
        self.columns[self.columns.index(column)] = replace(column, **changes)

    def term(self, field):
        return field[1].format(self.column(field[0]).name)

    def modes(self):
        return f"'write.delete.mode' = '{self.mode}', 'write.update.mode' = '{self.mode}'"

    def create(self):
        plain = [f"{c.name} {c.type}{' NOT NULL' * c.required}" for c in self.columns if not c.is_member]
        terms = ", ".join(map(self.term, self.partitioning))
        ddl = (
            f"CREATE TABLE $TABLE (id bigint NOT NULL, {', '.join(plain)}, info {info_type(self.columns)}) "
            f"USING iceberg PARTITIONED BY ({terms}) TBLPROPERTIES ('format-version' = '{self.version}', "
            f"'write.wap.enabled' = 'true', 'commit.manifest.min-count-to-merge' = '3', {self.modes()})"
        )
        return Step("create", ["create", "--ddl", ddl], ddl)

    def add_column(self):
        column = self.new_column(self.random.choice(["", "", "info."]))
        if self.dropped_names and self.random.random() < 0.5:
            column = replace(column, name=self.dropped_names.pop())
        sibling = self.pick(lambda other: other.is_member == column.is_member)
        self.columns.append(column)
        place = self.random.choice(["", "FIRST", f"AFTER {sibling.leaf}"])
        return alter("add column", f"ADD COLUMN {column.name} {column.type} COMMENT 'new' {place}")

    def add_column_with_default(self):
        # Java cannot read the default of a column that an ORC file lacks.
        if self.version < 3 or "orc" in self.formats:
            return None
        column = self.new_column(type_name="bigint")
        self.columns.append(column)

        def in_java(iceberg, table):
            default = iceberg.expressions.Expressions.lit(10)
            long = iceberg.types.Types.fromPrimitiveString("long")
            table.updateSchema().addColumn(column.name, long, default).commit()

        return Step("default", ["alter", "$TABLE", f"ADD COLUMN {column.name} bigint DEFAULT 10"], in_java)

    def drop_column(self):
        column = self.pick(lambda c: c.serial not in self.ever_partitioned | self.sorted_by)
        if not column or sum(c.is_member == column.is_member and c.is_primitive for c in self.columns) < 2:
            return None
        # Java reads a null struct as not null if partition values give all its members.
        others = {c.serial for c in self.columns if c.is_member and c != column}
        if column.is_member and others <= self.ever_identity:
            return None
        self.columns.remove(column)
        self.dropped_names.append(column.name)
        return alter("drop column", f"DROP COLUMN {column.name}")

    def rename_column(self):
        column = self.pick()
        leaf = f"r{next(self.serials)}"
        self.change(column, name=column.name.removesuffix(column.leaf) + leaf)
        return alter("rename column", f"RENAME COLUMN {column.name} TO {leaf}")

    def move_column(self):
        return alter("move column", f"ALTER COLUMN {self.pick().name} FIRST")

    def widen_column(self):
        if not (column := self.pick(lambda column: column.kind.wider)):
            return None
        if column.type == "int" and column.serial in self.ever_identity:
            if self.has_branches:
                return None
            self.has_widened_partition = True
        self.change(column, type=column.kind.wider)
        return alter("widen column", f"ALTER COLUMN {column.name} TYPE {column.kind.wider}")

    def make_optional(self):
        if not (column := self.pick(lambda column: column.required)):
            return None
        self.change(column, required=False)
        return alter("make optional", f"ALTER COLUMN {column.name} DROP NOT NULL")

    def new_partition_field(self):
        in_use = {serial for serial, _ in self.partitioning}
        if not (column := self.pick(lambda c: c.kind.terms and c.serial not in in_use)):
            return None
        self.ever_partitioned.add(column.serial)
        term = self.random.choice(column.kind.terms)
        if term == "{}":
            self.ever_identity.add(column.serial)
        self.partitioning.append((column.serial, term))
        self.spec += 1
        return self.term(self.partitioning[-1])

    def old_partition_field(self):
        self.spec += 1
        return self.term(self.partitioning.pop(self.random.randrange(len(self.partitioning))))

    def add_partition_field(self):
        term = len(self.partitioning) < 2 and self.new_partition_field()
        return alter("add partition field", f"ADD PARTITION FIELD {term}") if term else None

    def drop_partition_field(self):
        if not self.partitioning:
            return None
        return alter("drop partition field", f"DROP PARTITION FIELD {self.old_partition_field()}")

    def replace_partition_field(self):
        if not self.partitioning:
            return None
        old = self.old_partition_field()
        return alter(
            "replace partition field", f"REPLACE PARTITION FIELD {old} WITH {self.new_partition_field()}"
        )

    def sort(self):
        column = self.pick(lambda column: column.is_primitive)
        if self.random.random() < 0.2:
            return alter("sort order", "WRITE UNORDERED")
        self.sorted_by.add(column.serial)
        term = self.random.choice(["{}", *column.kind.terms]).format(column.name)
        direction = self.random.choice(["", "DESC", "ASC NULLS LAST"])
        return alter(
            "sort order", f"WRITE {self.random.choice(['', 'LOCALLY'])} ORDERED BY {term} {direction}, id"
        )

    def switch_mode(self):
        if self.version == 1:
            return None
        self.mode = "copy-on-write" if self.mode == "merge-on-read" else "merge-on-read"
        return alter("switch mode", f"SET TBLPROPERTIES ({self.modes()})")

    def switch_format(self):
        name = self.random.choice(["parquet", "orc", "avro"])
        self.formats.add(name)
        return alter("switch format", f"SET TBLPROPERTIES ('write.format.default' = '{name}')")

    def upgrade(self):
        if self.version == 3:
            return None
        self.version += 1
        return alter("upgrade", f"SET TBLPROPERTIES ('format-version' = '{self.version}')")

    def changes(self):
        """With their weights."""
        return {
            self.add_column: 2,
            self.add_column_with_default: 1,
            self.drop_column: 2,
            self.rename_column: 1,
            self.move_column: 1,
            self.widen_column: 2,
            self.make_optional: 1,
            self.add_partition_field: 2,
            self.drop_partition_field: 1,
            self.replace_partition_field: 1,
            self.sort: 1,
            self.switch_mode: 2,
            self.switch_format: 1,
            self.upgrade: 1,
        }
