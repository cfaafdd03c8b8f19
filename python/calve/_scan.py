from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from calve import _native
from calve.errors import BadInputError, FailedError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Scan:
    """Rows of a table as it was when the scan was made. They are read as they are consumed, any number of
    times.

    It has the Arrow stream protocol, so `duckdb.sql("FROM scan")`, `polars.DataFrame(scan)` and
    `pyarrow.RecordBatchReader.from_stream(scan)` take it as it is.
    """

    def __init__(self, open_stream: Callable[[], object]) -> None:
        self._open_stream = open_stream
        self._unread = [open_stream()]  # So that a mistake shows here, and not in whatever reads it.

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        try:
            return self._unread.pop()
        except IndexError:
            return self._open_stream()

    def to_arrow(self) -> "pyarrow.Table":
        import pyarrow

        reader = pyarrow.RecordBatchReader.from_stream(self)
        try:
            # A batch at a time, between which Ctrl-C is seen.
            return pyarrow.Table.from_batches([batch for batch in reader], reader.schema)
        except pyarrow.ArrowInvalid as error:
            raise BadInputError(str(error)) from None
        except OSError as error:
            raise FailedError(str(error)) from None

    def to_pandas(self) -> "pandas.DataFrame":
        """With Arrow's types, since NumPy's would turn integers into floats wherever there is a null."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self)

    def to_text(self, format: Literal["table", "csv", "jsonl", "json"] = "table") -> str:
        """As `calve scan` prints it. This needs no other package."""
        if format not in ("table", "csv", "jsonl", "json"):
            raise BadInputError(f"format is one of table, csv, jsonl, json, not {format!r}")
        return _native.format_rows(self.__arrow_c_stream__(), format)
