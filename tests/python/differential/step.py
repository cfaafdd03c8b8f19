"""One operation, spelt for both engines."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass
class Step:
    """$TABLE stands for the table, and $SNAPSHOT for what step number `snapshot` made.

    For Spark, which inserts by position, $COLUMNS lists the columns in the table's order.
    """

    kind: str
    calve: list[str]
    spark: str | Callable  # A function gets Java's table, for what Spark SQL cannot say.
    rows: pa.Table | None = None  # Calve reads them from $ROWS.
    ref: str = "main"  # What is compared afterwards.
    snapshot: int | None = None
    spark_settings: dict[str, str] = field(default_factory=dict)
    keeps_row_ids: bool = False


def alter(kind, clause):
    return Step(kind, ["alter", "$TABLE", clause], f"ALTER TABLE $TABLE {clause}")
