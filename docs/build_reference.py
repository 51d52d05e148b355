"""Build the API reference from the docstrings, with pdoc. `./dev docs [FOLDER]` runs this."""

import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin, is_typeddict

import pdoc

import greenroom

PACKAGES = [
    "greenroom",
    "greenroom.a2a",
    "greenroom.base.checks",
    "greenroom.cluster",
    "greenroom.local",
    "greenroom.memory",
    "greenroom.schedules",
    "greenroom.models",
    "greenroom.otel",
    "greenroom.pool",
    "greenroom.registry",
    "greenroom.store",
    "greenroom.teams.bi",
    "greenroom.teams.org",
    "greenroom.teams.org.context",
    "greenroom.teams.org.data",
    "greenroom.testing",
    "greenroom.tools",
    "greenroom.tools.mcp",
    "greenroom.tools.spreadsheet",
    "greenroom.tools.workspace",
    "greenroom.web",
]


def public_objects() -> list[Any]:
    """Load the names that load on first use, since pdoc reads only a module's `__dict__`."""
    found = []
    for package in map(import_module, PACKAGES):
        names = {name: getattr(package, name) for name in package.__all__}
        vars(package).update(names)
        found += names.values()
    return found


def classes_in_signatures(public: Iterable[Any]) -> Iterator[type]:
    """Find what callers pass or get without importing it, such as `RunOptions`."""
    yield from (type(value) for name, value in vars(greenroom.Runtime()).items() if name[0] != "_")
    for each in public:
        for name, member in dict(vars(each) if inspect.isclass(each) else {"": each}).items():
            function = getattr(member, "fget", member)
            if inspect.isfunction(function):
                found = _classes(function.__annotations__.values(), function.__globals__)
                # What a constructor takes besides its options is often internal.
                yield from filter(is_typeddict, found) if name.startswith("_") else found


def _classes(annotations: Iterable[Any], names: dict[str, Any]) -> Iterator[type]:
    for annotation in annotations:
        if isinstance(annotation, str):
            annotation = names.get(annotation.partition("[")[0])
        if inspect.isclass(kind := get_origin(annotation) or annotation):
            yield kind
        yield from _classes(get_args(annotation), names)


def build(folder: Path) -> None:
    public = public_objects()
    unexported = defaultdict(set)
    for kind in classes_in_signatures(public):
        if kind.__module__.startswith("greenroom.") and not any(kind is each for each in public):
            unexported[kind.__module__].add(kind.__name__)
    for module, names in unexported.items():
        vars(sys.modules[module]).setdefault("__all__", sorted(names))
    modules = {*PACKAGES, *unexported, greenroom.facts.__name__}
    # An annotation that it cannot resolve is shown as it was written, which is good enough.
    warnings.filterwarnings("ignore", module="pdoc.(doc_types|extract)")
    pdoc.render.configure(docformat="markdown", show_source=False)
    pdoc.pdoc(*sorted(modules), output_directory=folder)


if __name__ == "__main__":
    build(folder := Path(*sys.argv[1:2] or ["build/reference"]))
    print((folder / "greenroom.html").resolve())
