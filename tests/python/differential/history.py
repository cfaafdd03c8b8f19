"""A random sequence of operations whose outcome does not depend on how rows are spread over files."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass, replace
from random import Random

from differential.definition import Definition
from differential.step import Step
from differential.values import arrow_rows, draw_filter, for_spark, literal, members_of, sql_rows

UNKNOWN_SPEC = -1


@dataclass(frozen=True)
class Commit:
    """`specs` are those that live files may have. With `UNKNOWN_SPEC`, rows may have moved between them."""

    step: int
    specs: frozenset
    is_append: bool = False


class History:
    """An operation returns None if it cannot apply."""

    def __init__(self, seed, version):
        self.random = Random(f"{seed} {version}")
        self.table = Definition(self.random, version)
        self.number = 0
        self.last_id = 0
        self.branches = {"main": []}  # Each with its commits, oldest first.
        self.tags = []
        self.staged = []  # Of (step, spec), like the next.
        self.pickable = []
        self.last_new_name = 0  # The step that last gave a column a name.

    def steps(self, count):
        operations = self.table.changes() | {
            self.append: 5,
            self.overwrite: 4,
            self.overwrite_partitions: 3,
            self.delete: 5,
            self.update: 5,
            self.create_branch: 3,
            self.fast_forward: 4,
            self.drop_ref: 1,
            self.tag: 1,
            self.stage: 2,
            self.publish: 4,
            self.rollback: 2,
            self.cherry_pick: 4,
            self.compact: 2,
            self.expire: 1,
        }
        yield self.table.create()
        self.number += 1
        yield self.append()
        used = Counter()
        while self.number < count:
            self.number += 1
            self.table.has_branches = len(self.branches) > 1
            step = None
            while step is None:
                # What has not happened yet is likelier, so that a short history has variety.
                weights = [weight * (1 if used[operation] else 3) for operation, weight in operations.items()]
                [operation] = self.random.choices(list(operations), weights)
                step = operation()
            used[operation] += 1
            if step.calve[0] == "alter" and step.calve[2].startswith(("ADD COLUMN", "RENAME COLUMN")):
                self.last_new_name = self.number
            yield step

    def filter(self):
        return draw_filter(self.random, self.table.columns, self.last_id)

    def branch(self):
        return self.random.choice(list(self.branches))

    def specs(self, branch):
        commits = self.branches[branch]
        return commits[-1].specs if commits else frozenset()

    def is_mixed(self, branch):
        return not self.specs(branch) <= {self.table.spec}

    def commit(self, branch, specs, is_append=False):
        self.branches[branch] = [*self.branches[branch], Commit(self.number, frozenset(specs), is_append)]

    def commit_rewrite(self, branch):
        self.commit(branch, {UNKNOWN_SPEC if self.is_mixed(branch) else self.table.spec})

    def draw_rows(self, fixed=None):
        """`fixed` is a column and the values that it may have."""
        columns = self.table.columns
        rows = []
        for _ in range(self.random.randint(3, 10)):
            self.last_id += 1
            row = {c.name: c.draw(self.random) for c in columns if not c.is_member}
            info = {member.name: member.draw(self.random) for member in members_of(columns)}
            row |= {"id": self.last_id, "info": info if self.random.random() < 0.85 else None}
            if fixed and fixed[0].is_member:
                row["info"] = info | {fixed[0].leaf: self.random.choice(fixed[1])}
            elif fixed:
                row[fixed[0].name] = self.random.choice(fixed[1])
            rows.append(row)
        return rows

    def write(self, kind, branch, rows, options, statement):
        columns = self.table.columns
        target = "$TABLE" if branch == "main" else f"$TABLE.branch_{branch}"
        query = f"SELECT $COLUMNS FROM {sql_rows(columns, rows)}"
        calve = ["write", "$TABLE", "$ROWS", "--branch", branch, *options]
        return Step(
            kind, calve, f"{statement.replace('$TARGET', target)} {query}", arrow_rows(columns, rows), branch
        )

    def append(self):
        branch = self.branch()
        self.commit(branch, self.specs(branch) | {self.table.spec}, is_append=True)
        if branch != "main":
            self.pickable.append((self.number, self.table.spec))
        return self.write("append", branch, self.draw_rows(), [], "INSERT INTO $TARGET")

    def whole_partitions(self):
        """A filter that no file of the current spec straddles, and what its column may hold."""
        fields = [field for field in self.table.partitioning if "bucket" not in field[1]]
        if not fields:
            return None
        serial, term = self.random.choice(fields)
        column = self.table.column(serial)
        value = self.random.choice(column.kind.values)
        if term == "{}":
            return f"{column.name} = {literal(value, column.type)}", (column, [value])
        if isinstance(value, dt.date):
            later = [value for value in column.kind.values if value.year >= 2025]
            return f"{column.name} >= {literal(later[0], column.type)}", (column, later)
        if column.type == "string":
            return f"{column.name} LIKE 'a%'", (column, ["a", "ab"])
        return f"{column.name} < 0", (column, [value for value in column.kind.values if value < 0])

    def overwrite(self):
        branch = self.branch()
        chosen = None if self.is_mixed(branch) else self.whole_partitions()
        if not chosen and self.random.random() < 0.7:
            return None
        where, fixed = chosen or ("true", None)
        self.commit(branch, {self.table.spec})
        options = ["--mode", "overwrite", "--where", where]
        guard = f"AND {fixed[0].name} IS NOT NULL" if fixed else ""  # See `for_spark`.
        statement = f"INSERT INTO $TARGET REPLACE WHERE {where} {guard}"
        return self.write("overwrite", branch, self.draw_rows(fixed), options, statement)

    def overwrite_partitions(self):
        branch = self.branch()
        if UNKNOWN_SPEC in self.specs(branch):
            return None
        self.commit(branch, self.specs(branch) | {self.table.spec})
        options = ["--mode", "overwrite-partitions"]
        step = self.write("dynamic overwrite", branch, self.draw_rows(), options, "INSERT OVERWRITE $TARGET")
        return replace(step, spark_settings={"spark.sql.sources.partitionOverwriteMode": "dynamic"})

    def change_rows(self, verb, options, statement):
        branch, where = self.branch(), self.filter()
        # Java binds the filter to the schema of a branch's head, and fails on a name that it lacks.
        if branch != "main" and not any(
            c.is_append and c.step > self.last_new_name for c in self.branches[branch]
        ):
            return None
        self.commit_rewrite(branch)
        target = "$TABLE" if branch == "main" else f"$TABLE.branch_{branch}"
        calve = [verb, "$TABLE", *options, "--where", where, "--branch", branch]
        spark = f"{statement.replace('$TARGET', target)} WHERE {for_spark(where)}"
        return Step(f"{verb} {self.table.mode}", calve, spark, ref=branch, keeps_row_ids=True)

    def delete(self):
        return self.change_rows("delete", [], "DELETE FROM $TARGET")

    def update(self):
        assignments = []
        for column in dict.fromkeys(self.table.pick(lambda c: c.is_primitive) for _ in range(2)):
            choices = [literal(column.draw(self.random), column.type), *column.kind.assignments]
            assignments.append(f"{column.name} = {self.random.choice(choices).replace('{}', column.name)}")
        options = [word for assignment in assignments for word in ("--set", assignment)]
        return self.change_rows("update", options, f"UPDATE $TARGET SET {', '.join(assignments)}")

    def create_branch(self):
        if len(self.branches) > 2 or self.table.has_widened_partition:
            return None
        name = f"b{self.number}"
        self.branches[name] = self.branches["main"]
        calve = ["branch", "create", "$TABLE", name]
        return Step("branch", calve, f"ALTER TABLE $TABLE CREATE BRANCH {name}", ref=name)

    def fast_forward(self):
        main, branch = self.branches["main"], self.branch()
        if len(self.branches[branch]) <= len(main) or self.branches[branch][: len(main)] != main:
            return None
        self.branches["main"] = self.branches[branch]
        self.pickable.clear()
        calve = ["branch", "fast-forward", "$TABLE", "main", branch]
        return Step("fast-forward", calve, f"CALL system.fast_forward('$TABLE', 'main', '{branch}')")

    def drop_ref(self):
        name = self.random.choice([*self.branches, *self.tags])
        if name == "main":
            return None
        kind = "branch" if self.branches.pop(name, None) else "tag"
        self.tags = [tag for tag in self.tags if tag != name]
        return Step("drop ref", [kind, "drop", "$TABLE", name], f"ALTER TABLE $TABLE DROP {kind} {name}")

    def tag(self):
        # A tag is read with its snapshot's schema, and only an append is sure to have made a snapshot.
        appends = [commit.step for commit in self.branches[self.branch()] if commit.is_append]
        if not appends:
            return None
        name = f"t{self.number}"
        self.tags.append(name)
        calve = ["tag", "create", "$TABLE", name, "--snapshot", "$SNAPSHOT"]
        spark = f"ALTER TABLE $TABLE CREATE TAG {name} AS OF VERSION $SNAPSHOT"
        return Step("tag", calve, spark, ref=name, snapshot=self.random.choice(appends))

    def stage(self):
        self.staged.append((self.number, self.table.spec))
        wap_id = f"w{self.number}"
        step = self.write("stage", "main", self.draw_rows(), ["--wap-id", wap_id], "INSERT INTO $TARGET")
        return replace(step, spark_settings={"spark.wap.id": wap_id})

    def bring_to_main(self, appends):
        number, spec = appends.pop(self.random.randrange(len(appends)))
        self.commit("main", self.specs("main") | {spec})
        return number

    def publish(self):
        if not self.staged:
            return None
        wap_id = f"w{self.bring_to_main(self.staged)}"
        spark = f"CALL system.publish_changes('$TABLE', '{wap_id}')"
        return Step("publish", ["publish", "$TABLE", "--wap-id", wap_id], spark)

    def cherry_pick(self):
        if not self.pickable:
            return None
        spark = "CALL system.cherrypick_snapshot('$TABLE', $SNAPSHOT)"
        number = self.bring_to_main(self.pickable)
        return Step("cherry-pick", ["cherry-pick", "$TABLE", "$SNAPSHOT"], spark, snapshot=number)

    def rollback(self):
        main = self.branches["main"]
        if len(main) < 2:
            return None
        self.branches["main"] = kept = main[: self.random.randrange(max(1, len(main) - 3), len(main))]
        spark = "CALL system.rollback_to_snapshot('$TABLE', $SNAPSHOT)"
        calve = ["rollback", "$TABLE", "--snapshot", "$SNAPSHOT"]
        return Step("rollback", calve, spark, snapshot=kept[-1].step)

    def compact(self):
        if self.random.random() < 0.5:
            self.commit("main", {self.table.spec})
            options, spark_options = ["--rewrite-all"], "'rewrite-all', 'true'"
        else:
            self.commit_rewrite("main")
            options, spark_options = ["--min-input-files", "2"], "'min-input-files', '2'"
        spark = f"CALL system.rewrite_data_files(table => '$TABLE', options => map({spark_options}))"
        return Step("compact", ["compact", "$TABLE", *options], spark, keeps_row_ids=True)

    def expire(self):
        for name in self.branches:
            self.branches[name] = [Commit(self.number, self.specs(name))]
        self.staged.clear()
        self.pickable.clear()
        calve = ["expire", "$TABLE", "--older-than", "0s", "--retain-last", "1"]
        spark = "CALL system.expire_snapshots('$TABLE', TIMESTAMP '2999-01-01', 1)"
        return Step("expire", calve, spark, keeps_row_ids=True)
