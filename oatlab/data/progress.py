"""One style of progress bar for data jobs."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    title: str, total: int | None = None, items: Iterable[Any] | None = None, **options: Any
) -> tqdm:
    """A bar that shows only for jobs of over two seconds, and leaves nothing behind."""
    options = {"unit": " images", "mininterval": 0.5, **options}
    return tqdm(items, desc=title, total=total, delay=2, leave=False, **options)
