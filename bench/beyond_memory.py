"""Loads of the ad table that do not fit in memory: into very many partitions, and sorted."""

from harness import Context, Report
from loaders import Loader, ad_table, show

LIMIT_MIB = 256


def run(context: Context) -> Report:
    loader = Loader(context, ad_table(context))
    limit, partitions = f"--memory={LIMIT_MIB}MiB", context.scaled(10_000)
    scattered = loader.calve(limit, partition_by=f"bucket({partitions}, request_id)")
    ordered = loader.calve(limit, sort_by="request_id")

    report = Report()
    report.note(f"{loader.expected[0]:,} rows from Parquet, with `--memory {LIMIT_MIB}MiB`.")
    loads = {f"{partitions:,} partitions in random order": scattered, "Sorted by a random string": ordered}
    show(report, "Layout", loads)
    report.at_most("files for each partition", scattered.files / partitions, 1)
    for name, load in loads.items():
        report.at_most(f"peak MiB, {name.lower()}", load.peak_mib, LIMIT_MIB)
    return report
