"""Runs benchmarks: the modules of this folder that define `run(context: Context) -> Report`."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from harness import Context


def main() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    known = [source.stem for source in sources if "\ndef run(context" in source.read_text()]
    parser = argparse.ArgumentParser(prog="./run bench", description="Measures Calve beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data's size; targets are set for 1")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {name!r}")

    data = Path(os.environ["CALVE_CACHE"]) / "bench"
    data.mkdir(parents=True, exist_ok=True)
    missed: list[str] = []
    for name in arguments.names or known:
        print(f"## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(dir=data, prefix=".scratch-") as scratch:
            missed += importlib.import_module(name).run(Context(data, Path(scratch), arguments.scale)).missed
    for target in missed:
        print(f"missed: {target}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
