"""The three ways in which the kit speaks to its user: errors, warnings and announcements."""

import contextlib
import re
import warnings
from collections.abc import Iterator


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


class OatlabWarning(UserWarning):
    """The work goes on, but its result may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, OatlabWarning, stacklevel=3)


def announce(message: str) -> None:
    """State a fact that the user should know, such as that a data set is a subset."""
    print(message, flush=True)


@contextlib.contextmanager
def memory_advice(cure: str) -> Iterator[None]:
    """Turn torch's report of a lack of memory, on any device, into advice."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("out of memory|can't allocate memory|not enough memory", str(error)):
            raise
        raise UserError(
            f"The device ran out of memory. {cure} In a notebook, restarting the kernel frees what "
            "earlier runs hold."
        ) from error


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if (count := seconds / size) >= 2:
            return f"{count:,.{int(count < 10)}f} {unit}"
    return f"{seconds:.0f} s"
