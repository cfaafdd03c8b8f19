"""The `calve` command of the wheel. It stands outside the package so as not to load it."""

import os
import signal
import sys


def main() -> None:
    from importlib.util import find_spec

    package = find_spec("calve")
    assert package and package.submodule_search_locations
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(
        os.path.join(package.submodule_search_locations[0], "_bundle/bin/calve"), ["calve", *sys.argv[1:]]
    )
