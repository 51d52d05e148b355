"""This module tells a person, on standard error, why a model is not ready yet."""

import sys
from typing import Any

from huggingface_hub.utils.tqdm import tqdm


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Meter(tqdm):
    """A meter counts bytes: as a bar on a terminal, and as a line every few seconds elsewhere."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._plain = not sys.stderr.isatty()
        options |= {"unit": "B", "unit_scale": True, "leave": False, "disable": False, "delay": 0.5}
        if self._plain:
            options |= {"mininterval": 5, "bar_format": "{desc}: {percentage:.0f}%"}
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if not self._plain:
            return bool(super().display(msg, pos))
        if msg is None:
            say(str(self))
        return False  # Nothing was drawn that tqdm must erase.
