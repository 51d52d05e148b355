"""This guard keeps a test from spending money."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from greenroom.models.endpoint import LOOPBACK_ONLY


@contextmanager
def refuse_real_endpoints() -> Iterator[None]:
    """Fail every model request that is not to loopback, here and in subprocesses started here."""
    before = os.environ.get(LOOPBACK_ONLY)
    os.environ[LOOPBACK_ONLY] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(LOOPBACK_ONLY, None)
        else:
            os.environ[LOOPBACK_ONLY] = before
