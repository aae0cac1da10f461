"""Optional dependencies: the error for a missing one names the install command."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that an extra provides: `with require_extra("plot"): import matplotlib`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {error.name}, which comes with the {extra!r} extra; "
            f'in the huberfit source directory, run: pip install ".[{extra}]"'
        ) from error
