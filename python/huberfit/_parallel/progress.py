"""A progress bar for long runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress(
    label: str, total: int | None = None, initial: int = 0
) -> Iterator[Callable[[], object]]:
    """Yield a function that advances a bar by one chunk; the bar shows only on a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, initial=initial, unit="chunk", delay=1, leave=False) as bar:
        yield bar.update
