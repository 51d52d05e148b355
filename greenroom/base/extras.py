"""An optional dependency that is missing is reported with the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from greenroom.base.errors import MissingExtra


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed; it comes with Greenroom's '{extra}' extra. "
            f"In a clone of Greenroom, run: pip install '.[{extra}]'"
        ) from error
