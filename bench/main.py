"""Runs benchmarks: the modules of this folder that define `run(context: Context) -> Report`."""

import argparse
import importlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import chart
from harness import Context, Figure, Report

HERE = Path(__file__).resolve().parent
CHART = HERE.parent / "docs" / "speed.svg"


def attempt(name: str, context: Context) -> Report | None:
    try:
        report: Report = importlib.import_module(name).run(context)
    except (Exception, SystemExit):
        traceback.print_exc()
        return None
    return report


def run_alone(name: str, data: Path, scale: float) -> Report | None:
    """In a process of its own, so that neither a crash nor a JVM outlasts it. Gives None if it failed."""
    with (
        tempfile.TemporaryDirectory(dir=data, prefix=".scratch-") as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        try:
            return process.submit(attempt, name, Context(data, Path(scratch), scale)).result()
        except BrokenProcessPool:
            print(f"the process of {name} was killed", file=sys.stderr)
            return None


def saved_figures(file: Path) -> dict[str, list[Figure]]:
    """Of each benchmark's last run that came to its end."""
    saved = json.loads(file.read_text()) if file.exists() else {}
    return {name: [Figure(**fields) for fields in figures] for name, figures in saved.items()}


def save_figures(file: Path, name: str, figures: list[Figure]) -> None:
    merged = saved_figures(file) | {name: figures}
    partial = file.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(merged, default=asdict, indent=1) + "\n")
    partial.replace(file)


def main() -> int:
    known = [source.stem for source in sorted(HERE.glob("*.py")) if "\ndef run(context" in source.read_text()]
    parser = argparse.ArgumentParser(prog="./run bench", description="Measures Calve beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data's size; targets are set for 1")
    parser.add_argument(
        "--chart", action="store_true", help="run nothing, and draw docs/speed.svg from the saved figures"
    )
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {name!r}")
    if not arguments.scale > 0:
        parser.error("--scale must be above 0")

    data = Path(os.environ["CALVE_CACHE"]) / "bench"
    data.mkdir(parents=True, exist_ok=True)
    saved = data / f"figures-scale-{arguments.scale:g}.json"
    if arguments.chart:
        if arguments.names or arguments.scale != 1:
            parser.error("--chart draws every headline at full scale, so it takes no NAME and no --scale")
        runs = saved_figures(saved)
        headlines = [figure for name in known for figure in runs.get(name, []) if figure.work]
        if not headlines:
            parser.error(f"there are no headlines in {saved}; run the benchmarks first")
        CHART.write_text(chart.draw(headlines))
        print(f"{CHART} has {len(headlines)} bars")
        return 0

    problems: list[str] = []
    for name in arguments.names or known:
        print(f"## {name}\n", flush=True)
        start = time.monotonic()
        report = run_alone(name, data, arguments.scale)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
        if report is None:
            problems.append(f"failed: {name}")
        else:
            save_figures(saved, name, report.figures)
            problems += [f"missed in {name}: {target}" for target in report.missed]
    print(f"The judged figures are in {saved}", *problems, sep="\n", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
