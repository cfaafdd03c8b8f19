"""Spark registers the `DefaultSource` of every module whose name starts with `pyspark_`."""

from contextlib import suppress

# A failure here, with an older Spark or without PyArrow, would take all other Python data sources with it.
with suppress(ImportError, AttributeError):
    from calve.spark import DataSource

    DefaultSource = DataSource
