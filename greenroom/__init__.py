"""An actor runtime for LLM sub-agents.

The public names are listed in `_exports`. They load on first use, so that the command line can
print its help without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from greenroom._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        exports = import_module("greenroom._exports")
        if name != "__all__" and name not in exports.__all__:
            raise AttributeError(f"module 'greenroom' has no attribute {name!r}")
        return getattr(exports, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
