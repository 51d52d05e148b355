import asyncio
import os

import pytest
from pydantic import TypeAdapter

from greenroom.base.errors import InvalidInput
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import ToolError
from greenroom.tools.workspace import Workspace
from tests.tools.calling import call


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def use(root):
    tools = {tool.name: tool for tool in Workspace(root).tools()}
    return lambda name, *arguments, **more: call(tools[name], *arguments, **more)


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_changes_need_approval_unless_allowed_and_denied_tools_do_not_exist(root):
    def approvals(**options):
        return {tool.name: tool.approval for tool in Workspace(root, **options).tools()}

    reads = {"Read": False, "Glob": False, "Grep": False}
    assert approvals() == {**reads, "Write": True, "Edit": True, "Bash": True}
    assert approvals(allow=["Edit", "Bash"], deny="Bash") == {**reads, "Write": True, "Edit": False}
    assert {tool.name for tool in Workspace(root).tools() if tool.idempotent} == set(reads)


def test_a_workspace_survives_json_with_an_absolute_root(root, monkeypatch):
    monkeypatch.chdir(root)
    workspace, adapter = Workspace(".", allow=["Write"]), TypeAdapter(Workspace)
    assert adapter.validate_json(adapter.dump_json(workspace)) == workspace
    assert workspace.root == root


def test_a_missing_folder_or_unknown_tool_is_refused(root):
    for folder in (root / "nope", ""):
        with pytest.raises(InvalidInput, match="existing folder"):
            Workspace(folder)
    with pytest.raises(InvalidInput, match="'bash' is not one of"):
        Workspace(root, deny=["bash"])


@pytest.fixture
def outside(root):
    folder = root.with_name("work-private")
    put(folder, {"secret.txt": "hush"})
    (root / "door").symlink_to(folder)
    (root / "link.txt").symlink_to(folder / "secret.txt")
    (root / "dangling.txt").symlink_to(folder / "new.txt")
    (root / "loop").symlink_to("loop")
    return folder


@pytest.mark.parametrize(
    "path",
    [
        "../work-private/secret.txt",
        "{outside}/secret.txt",
        "door/secret.txt",
        "door/new/file.txt",
        "link.txt",
        "dangling.txt",
        "missing/../door/secret.txt",
        "loop/../door/secret.txt",
    ],
)
async def test_no_file_tool_leaves_the_root(use, outside, path):
    path = path.format(outside=outside)
    for name, arguments in {
        "Read": {"file_path": path},
        "Write": {"file_path": path, "content": "x"},
        "Edit": {"file_path": path, "old_string": "hush", "new_string": "x"},
        "Grep": {"pattern": "hush", "path": path},
        "Glob": {"pattern": "*", "path": path},
    }.items():
        with pytest.raises(ToolError, match="outside the workspace"):
            await use(name, arguments)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"secret.txt": "hush"}


async def test_patterns_do_not_leave_the_root(use, root, outside):
    put(root, {"mine.txt": "hush"})
    (root / "alias.txt").symlink_to("mine.txt")
    assert await use("Glob", pattern="**/*") == "alias.txt\nmine.txt"
    assert await use("Glob", pattern="*/*") == "No files found."
    assert await use("Grep", pattern="hush") == "alias.txt\nmine.txt"
    for pattern in ("../*", "door/*", f"{outside}/*", "{.,..}/*", "*/../../*", ".."):
        with pytest.raises(ToolError, match=r"outside|'\.\.'"):
            await use("Glob", pattern=pattern)


async def test_absolute_paths_inside_the_root_work(use, root):
    put(root, {"a/b.txt": "x"})
    assert await use("Read", file_path=str(root / "a/b.txt")) == "     1\tx"
    assert await use("Glob", pattern=f"{root}/a/*") == "a/b.txt"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("pipe", "not a regular file"),
        ("image", "binary"),
        (".", "a folder"),
        ("nope", "nope: No such file"),
        ("a\0b", "NUL"),
        ("x" * 300, "too long"),
    ],
)
async def test_what_is_not_a_text_file_is_refused_without_hanging(use, root, path, cause):
    os.mkfifo(root / "pipe")
    put(root, {"image": b"\x89PNG\0x"})
    with pytest.raises(ToolError, match=cause):
        await use("Read", file_path=path)
    with pytest.raises(ToolError, match=cause):
        await use("Edit", file_path=path, old_string="x", new_string="y")
    assert await use("Grep", pattern="x") == "No matches found."


async def test_read_pages_and_says_where_to_continue(use, root):
    put(root, {"a": "\ufeffone\r\ntwo\r\nthree", "empty": ""})
    assert await use("Read", file_path="a", limit=2) == (
        "     1\tone\n     2\ttwo\n[There is more: continue with offset=3.]"
    )
    assert await use("Read", file_path="a", offset=3, limit=1) == "     3\tthree"
    assert await use("Read", file_path="a", offset=4) == "[There is no line 4.]"
    assert await use("Read", file_path="empty") == "[The file is empty.]"


async def test_read_cuts_long_lines_and_long_results(use, root):
    put(root, {"big": "x" * 350_000 + "\n" + ("y" * 1000 + "\n") * 500})
    text = await use("Read", file_path="big")
    assert "x [line cut]\n     2\ty" in text
    assert len(text) < 61_000
    assert text.endswith("offset=59.]")


async def test_a_cancelled_search_stops(use, root):
    put(root, {"a": "x"})
    context = ToolContext(deps=None)
    context.cancelled.set()
    with pytest.raises(ToolError, match="Cancelled"):
        await use("Grep", pattern="x", context=context)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/b.py src/deep/c.py"),
        ("./src/**", "src/[id].ts src/b.py src/deep/c.py"),
        ("src/*.{py,t{s,sx}}", "src/[id].ts src/b.py"),
        ("src/[id].ts", "src/[id].ts"),
        ("**/**/**/deep/?.py", "src/deep/c.py"),
        ("node_modules/**/*.py", "node_modules/d.py"),
    ],
)
async def test_glob_patterns(use, root, pattern, found):
    names = ["a.py", "src/b.py", "src/[id].ts", "src/deep/c.py", "node_modules/d.py"]
    put(root, dict.fromkeys(names, ""))
    assert (await use("Glob", pattern=pattern)).split() == found.split()


async def test_glob_pages_and_refuses_exploding_braces(use, root):
    put(root, {f"{n:03}": "" for n in range(201)})
    assert (await use("Glob", pattern="*")).endswith("offset=200.]")
    assert await use("Glob", pattern="*", offset=200) == "200"
    with pytest.raises(ToolError, match="256 alternatives"):
        await use("Glob", pattern="{a,b}" * 40)


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ({}, ["a.py", "sub/b.rs"]),
        ({"type": "rust"}, ["sub/b.rs"]),
        ({"glob": "*.rs"}, ["sub/b.rs"]),
        ({"glob": "!*.rs"}, ["a.py"]),
        ({"glob": "*.py, *.rs"}, ["a.py", "sub/b.rs"]),
        ({"glob": "*.{py,rs} !a.*"}, ["sub/b.rs"]),
        ({"output_mode": "count", "-i": True}, ["a.py:2", "sub/b.rs:1"]),
        ({"output_mode": "content", "-n": False, "path": "sub"}, ["sub/b.rs:two"]),
        ({"output_mode": "content", "-B": 1, "path": "a.py"}, ["a.py-1-one", "a.py:2:two"]),
        (
            {"output_mode": "content", "-C": 1, "-i": True, "offset": 2, "head_limit": 2},
            ["a.py-3-three", "a.py:4:TWO", "[There is more: continue with offset=4.]"],
        ),
        (
            {"output_mode": "content", "multiline": True, "pattern": "two.*?three"},
            ["a.py:2:two", "a.py:3:three"],
        ),
    ],
)
async def test_grep_options(use, root, arguments, lines):
    put(root, {"a.py": "one\r\ntwo\r\nthree\r\nTWO\r\n", "sub/b.rs": "two"})
    assert (await use("Grep", {"pattern": "^two$", **arguments})).splitlines() == lines


async def test_a_pattern_that_would_backtrack_for_ever_ends(use, root):
    put(root, {"a": "a" * 50_000 + "!"})
    assert await use("Grep", pattern="(a+)+$") == "No matches found."


async def test_grep_says_what_it_could_not_do(use, root):
    put(root, {"big": "x\n" * 500_001})
    assert "big was not searched" in await use("Grep", pattern="x", multiline=True)
    with pytest.raises(ToolError, match="unclosed group"):
        await use("Grep", pattern="f(")


async def test_write_makes_folders_and_refuses_what_is_not_a_file(use, root):
    assert await use("Write", file_path="a/b.txt", content="é\r\n") == "Wrote a/b.txt."
    assert (root / "a/b.txt").read_bytes() == "é\r\n".encode()
    os.mkfifo(root / "pipe")
    for path in ("pipe", "a", ".", "new/"):
        with pytest.raises(ToolError, match="not a regular file"):
            await use("Write", file_path=path, content="")


async def test_a_failed_write_leaves_the_old_file_and_no_litter(use, root, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    put(root, {"a": "old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        await use("Write", file_path="a", content="new")
    assert {file.name: file.read_text() for file in root.iterdir()} == {"a": "old"}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb", "b", "x\ny", b"a\r\nx\r\ny"),
        (b"a\r\nb\nc\r\n", "b", "x\r\ny", b"a\r\nx\ny\nc\r\n"),
        (b"\xef\xbb\xbfcaf\xe9 a.", "a.", r"\1", b"\xef\xbb\xbfcaf\xe9 \\1"),
    ],
)
async def test_edit_keeps_line_endings_other_bytes_and_mode(use, root, before, old, new, after):
    put(root, {"f": before})
    (root / "f").chmod(0o750)
    await use("Edit", file_path="f", old_string=old, new_string=new)
    assert (root / "f").read_bytes() == after
    assert (root / "f").stat().st_mode & 0o777 == 0o750


async def test_edit_needs_exactly_one_occurrence_unless_told(use, root):
    put(root, {"f": "a a", "big": "a" * 1000})
    for old, cause in {"a": "occurs 2 times", "z": "not in f", "b": "same", "": "at least"}.items():
        with pytest.raises(ToolError, match=cause):
            await use("Edit", file_path="f", old_string=old, new_string="b")
    with pytest.raises(ToolError, match="10,000,000 bytes"):
        await use("Edit", file_path="big", old_string="a", new_string="b" * 20000, replace_all=True)
    await use("Edit", file_path="f", old_string="a", new_string="b", replace_all=True)
    assert (root / "f").read_text() == "b b"


async def test_edits_made_at_once_all_take_effect(use, root):
    put(root, {"f": "abcdefgh"})
    await asyncio.gather(
        *(use("Edit", file_path="f", old_string=c, new_string=c.upper()) for c in "abcdefgh")
    )
    assert (root / "f").read_text() == "ABCDEFGH"
