"""One exception class for each exit code of the `calve` program."""

import warnings
from pathlib import Path
from typing import ClassVar


class Error(Exception):
    """Every failure that Calve reports."""

    exit_code: ClassVar[int] = 1


class FailedError(Error):
    """Storage, a catalog or a source has failed, or the operation was stopped."""


class BadInputError(Error, ValueError):
    """The request or the rows are wrong. The failed commit has left nothing behind."""

    exit_code = 2


class ConflictError(Error):
    """With another writer. The failed commit has left nothing behind, so it is safe to try again."""

    exit_code = 3


class CommitUnknownError(Error):
    """The commit may have landed, or may yet. Look at the table before writing again."""

    exit_code = 4


class CalveWarning(UserWarning):
    """What the program would print as a warning."""


_BY_EXIT_CODE = {
    kind.exit_code: kind for kind in (FailedError, BadInputError, ConflictError, CommitUnknownError)
}


def _warn(message: str) -> None:
    warnings.warn(message, CalveWarning, stacklevel=2, skip_file_prefixes=(f"{Path(__file__).parent}/",))
