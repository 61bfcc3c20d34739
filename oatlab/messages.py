"""How the kit speaks to its user: errors, warnings, announcements and progress bars."""

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TextIO


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the cure."""


class OatlabWarning(UserWarning):
    """The work goes on, but its result may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, OatlabWarning, stacklevel=3)


def announce(message: str) -> None:
    """State a fact that the user should know, such as that a data set is a subset."""
    print(message, flush=True)


# A notebook makes many runs from the same sets, and once is enough to hear about them.
announce_once = functools.cache(announce)


def progress(
    title: str, total: int | None = None, items: Iterable[Any] | None = None, **options: Any
) -> Any:
    """A bar that shows only for jobs of over two seconds, and leaves nothing behind."""
    from tqdm import tqdm  # slow to import

    options = {"unit": " images", "mininterval": 0.5, "file": bar_stream(), **options}
    return tqdm(items, desc=title, total=total, delay=2, leave=False, **options)


def bar_stream() -> TextIO:
    """Where a progress bar goes. A notebook would show standard error in red."""
    return sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr


def join_names(names: Iterable[str], limit: int = 5, separator: str = ", ") -> str:
    """A list for a message, such as "a, b and 7 more"."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + more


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
