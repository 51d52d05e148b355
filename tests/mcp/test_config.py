import json

import pytest

from greenroom.base.errors import InvalidInput, NotFound
from greenroom.tools.mcp import McpServer, read_mcp_json


@pytest.fixture
def read(tmp_path):
    def read(document, **options):
        text = document if isinstance(document, str) else json.dumps(document)
        (tmp_path / ".mcp.json").write_text(text, encoding="utf-8-sig")
        return read_mcp_json(tmp_path / ".mcp.json", **options)

    return read


@pytest.mark.parametrize("key", ["mcpServers", "servers", None])
def test_both_kinds_of_server_are_read_with_their_variables(read, key, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_TOKEN", "token-12345")
    servers = {
        "files": {
            "command": "serve",
            "args": ["${workspaceFolder}", "${UNSET:-plain}", 8],
            "env": {"TOKEN": "${env:DB_TOKEN}", "DEBUG": True},
        },
        "db": {"type": "http", "url": "http://127.0.0.1:1/", "headers": {"Key": "${DB_TOKEN}"}},
        "off": {"command": "serve", "disabled": True},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/"},
    }

    files, db = read({key: servers} if key else servers)

    assert (files.args, files.cwd) == ((str(tmp_path), "plain", "8"), tmp_path)
    assert files.env == {"TOKEN": "token-12345", "DEBUG": "true"}
    assert (db.headers, db.required) == ({"Key": "token-12345"}, False)
    assert "token-12345" not in repr([files, db])


def test_a_file_cannot_take_the_model_key_unless_the_host_hands_it_over(read, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    document = {"s": {"command": "serve", "env": {"K": "${OPENAI_API_KEY}"}}}

    with pytest.raises(InvalidInput, match="OPENAI_API_KEY is a model key"):
        read(document)
    assert read(document, variables={"OPENAI_API_KEY": "other"})[0].env == {"K": "other"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('{\n"a": }', "not JSON.*line 2"),
        ("[" * 10_000, "not JSON"),
        ([], "expected {"),
        ({"s": {}}, "'s': give either `command` or `url`"),
        ({"s": {"command": "serve", "args": "-v"}}, "'s': args: Input should be a valid"),
        ({"s": {"url": "localhost:1"}}, "http://"),
        ({"s": {"command": "${UNSET}"}}, "UNSET is not set"),
    ],
    ids=range(7),
)
def test_a_faulty_file_gives_its_path_and_cause(read, document, cause):
    with pytest.raises(InvalidInput, match=rf"\.mcp\.json.*{cause}"):
        read(document)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(NotFound):
        read_mcp_json(tmp_path / ".mcp.json")


@pytest.mark.parametrize("name", ["a__b", "a_", "x" * 41])
def test_a_name_that_could_not_select_its_tools_is_refused(name):
    with pytest.raises(InvalidInput, match="up to 40 letters"):
        McpServer(name, command="serve")
