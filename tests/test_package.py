"""What importing Greenroom does, and which of its names its own upper folders use."""

import ast
import graphlib
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import grimp
import pytest

import greenroom

PACKAGE = Path(greenroom.__file__).parent
UPPER = {"a2a", "cli", "cluster", "otel", "teams", "web"}


def modules_loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


@pytest.mark.slow
def test_importing_the_runtime_loads_no_slow_or_optional_library():
    slow = {"aiohttp", "duckdb", "fastapi", "mcp", "openai", "ray", "sqlalchemy", "structlog"}
    assert not slow & modules_loaded_by("from greenroom import Runtime")


@pytest.mark.slow
def test_help_does_not_load_the_library():
    assert "pydantic" not in modules_loaded_by("from greenroom.cli import main; main(['--help'])")


def test_no_import_goes_in_a_circle_even_under_type_checking():
    graph = grimp.build_graph("greenroom", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) > 100
    graphlib.TopologicalSorter(imports).prepare()  # Its error lists the circle.


def test_the_root_offers_its_exports_and_nothing_else():
    assert dir(greenroom) == sorted(greenroom.__all__)
    with pytest.raises(ImportError):
        from greenroom import AgentServer  # noqa: F401


@pytest.mark.parametrize("name", ["Endpoint", "EndpointFactory", "Gateway", "Retry"])
def test_the_gateways_names_are_still_where_the_first_release_had_them(name):
    old, new = import_module("greenroom.llm.gateway"), import_module("greenroom.models")
    assert getattr(old, name) is getattr(new, name)


@pytest.mark.parametrize("folder", sorted(UPPER))
def test_a_user_could_have_written_the_upper_folders(folder):
    private = [
        f"{path.name}: {node.module}.{alias.name}"
        for path in (PACKAGE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and is_below(node.module or "")
        for alias in node.names
        if alias.name not in getattr(import_module(node.module), "__all__", ())
    ]
    assert private == []


def is_below(module):
    package, folder, *_ = [*module.split("."), ""]
    return package == "greenroom" and folder not in UPPER
