import json
import subprocess
import sys
from pathlib import Path

import pytest

from greenroom.teams.bi import sample
from greenroom.testing import call, fail

TOP = """SELECT name, sum(amount) AS sales FROM sales JOIN customers ON customers.id = customer_id
GROUP BY name ORDER BY 2 DESC LIMIT 3"""


def repeat(request):
    return request.messages[-1].text


def delegate(to):
    return call("task", subagent_type=to, prompt="Go")


def test_the_lead_delegates_and_only_the_answer_reaches_standard_output(greenroom, endpoint):
    analyst = [call("schema_list"), call("sql_execute", sql=TOP), repeat]
    endpoint({"bi-lead": [delegate("sql-analyst"), repeat], "sql-analyst": analyst})
    ended = greenroom("run", "bi-lead", "Top 3?", "--db", sample.write_database("sales.db"))
    assert ended.status == 0
    assert ended.out.splitlines()[2] == '["Amberwick Bakery", 13542.02]'
    assert "bi-lead/sql-analyst: calls schema_list()" in ended.err
    assert "bi-lead: completed, 5 requests" in ended.err
    assert "\x1b" not in ended.err
    assert not list(Path("../tmp").iterdir())


def test_an_export_outlives_the_command_and_its_path_is_printed(greenroom, endpoint):
    lead = [delegate("sql-analyst"), call("export", handle="result-1"), "Done."]
    endpoint({"bi-lead": lead, "sql-analyst": [call("sql_execute", sql=TOP), repeat]})
    sample.write_database("sales.db")
    ended = greenroom("run", "bi-lead", "Export it", "--db", "sales.db")
    assert "Amberwick Bakery" in Path(ended.err.split("saved ")[1].strip()).read_text()


def test_json_is_all_that_is_printed_even_for_a_failure(greenroom, endpoint, monkeypatch):
    endpoint([fail(401)])
    Path(".greenroom/agents/broken.md").write_text("---\nname: broken\nmaxTurns: [\n")
    ended = greenroom("run", "boss", "Hi", "--json", "--verbose")
    result = json.loads(ended.out)
    assert (ended.status, result["status"], result["error"]["kind"]) == (
        1,
        "failed",
        "unauthorized",
    )
    assert list(result)[:6] == ["run_id", "status", "output", "error", "usage", "pauses"]
    assert list(result)[6:] == ["sources", "agent", "warnings"]
    assert "broken.md" in ended.err


def test_what_a_model_writes_stays_text(greenroom, endpoint):
    nasty = "[red]x[/nope]\x1b]0;title\x07\x9b2J"
    endpoint([call("Read", file_path=nasty), nasty])
    ended = greenroom("run", "clerk", "Hi", "--workspace", ".")
    assert ended.out == "[red]x[/nope]\\x1b]0;title\\x07\\x9b2J\n"
    assert ended.err.replace("\n", "").isprintable()


def test_the_prompt_can_come_from_standard_input(greenroom, endpoint):
    endpoint([repeat])
    assert greenroom("run", "boss", "-", stdin="Long text").out == "Long text\n"


def test_a_change_waits_unless_it_is_allowed(greenroom, endpoint):
    write = call("Write", file_path="note.txt", content="hello")
    endpoint([write, write, "Written."])
    ended = greenroom("run", "clerk", "Write", "--workspace", ".")
    assert (ended.status, ended.out, Path("note.txt").exists()) == (3, "", False)
    assert "no --store" in ended.err
    assert greenroom("run", "clerk", "Go", "--workspace", ".", "--allow", "write,Edit").status == 0
    assert Path("note.txt").read_text() == "hello"


def test_flags_give_scoped_rules_skills_instructions_and_web_fetch(greenroom, endpoint):
    Path("skills/tides").mkdir(parents=True)
    Path("skills/tides/SKILL.md").write_text("Predicts tides")
    Path("AGENTS.md").write_text("Use metres.")
    Path(".greenroom/agents/pilot.md").write_text("---\nname: pilot\n---\nSteer.")
    writes = [call("Write", file_path=name, content="") for name in ("a b.txt", "c.key")]
    server = endpoint([*writes, "Done."])
    flags = ["--allow", "write(a b.txt),Edit(*.key)", "--disallow", "Edit(*.key)", "--instructions"]
    flags += ["--skills", "skills", "--fetch", "127.0.0.1"]

    assert greenroom("run", "pilot", "Go", "--workspace", ".", *flags).status == 0

    assert (Path("a b.txt").exists(), Path("c.key").exists()) == (True, False)
    assert all(each in str(server.bodies[0]) for each in ("Use metres.", "- tides", "WebFetch"))


def test_a_budget_ends_the_run(greenroom, endpoint):
    endpoint([delegate("clerk")])
    ended = greenroom("run", "boss", "Hi", "--max-requests", 1)
    assert ended.status == 1
    assert ended.err.endswith("(budget)\n")


def test_the_team_is_offered_to_nobody_unless_it_is_wanted(greenroom, endpoint):
    server = endpoint(["No.", "No.", "No."])
    greenroom("run", "boss", "Hi")
    Path("sales.csv").write_text("a,b\nx,1\n")
    greenroom("run", "bi-lead", "Hi", "--attach", "sales.csv")
    greenroom("run", "bi-lead", "Hi", "--attach", "sales.csv", "--agents", ".greenroom/agents")
    offered = [json.dumps(body["tools"]) for body in server.bodies]
    assert ["excel-analyst" in each for each in offered] == [False, True, True]
    assert ["clerk" in each for each in offered] == [True, False, True]


def test_flags_beat_the_environment_whose_key_stays_home(greenroom, endpoint, monkeypatch):
    server = endpoint(["Hello."])
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.base_url}/elsewhere")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-elsewhere")
    greenroom("run", "boss", "Hi", "--base-url", server.base_url, "--model", "chosen")
    assert server.bodies[0]["model"] == "chosen"
    assert "sk-for-elsewhere" not in str(server.headers)


def test_no_endpoint_is_an_error_that_names_the_variables(greenroom):
    ended = greenroom("run", "boss", "Hi")
    assert (ended.status, ended.out) == (2, "")
    assert all(name in ended.err for name in ("OPENAI_BASE_URL", "GREENROOM_MODEL"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bos", "Hi"], "boss"),
        (["bi-led", "Hi"], "bi-lead"),
        (["boss", " "], "empty"),
        (["sql-analyst", "Hi"], "--db"),
        (["boss", "Hi", "--db", "sqlite:///gone.db"], "gone.db"),
        (["boss", "Hi", "--db", "gone.db"], "--db names no file"),
        (["boss", "Hi", "--db", "host=localhost password=secret"], "is not a URL"),
        (["boss", "Hi", "--db", "mysql://me:secret@localhost"], "looks like"),
        (["boss", "Hi", "--store", "mysql://me:secret@localhost/x"], "mysql"),
        (["boss", "Hi", "--attach", "gone.csv"], "gone.csv"),
        (["boss", "Hi", "--agents", "gone"], "gone"),
        (["boss", "Hi", "--knowledge", "gone"], "gone"),
        (["boss", "Hi", "--mcp", "gone.json"], "gone.json"),
        (["boss", "Hi", "--allow", "Bash"], "--workspace"),
        (["boss", "Hi", "--workspace", ".", "--allow", "Bush"], "Bush"),
        (["boss", "Hi", "--trust"], "--workspace"),
        (["boss", "Hi", "--tool-alias", "WebSearch"], "NAME=TOOL"),
        (["boss", "Hi", "--max-seconds", "inf"], "finite"),
        (["boss", "Hi", "--tenant", ""], "tenant"),
        (["boss", "Hi", "--model", "local:gone.gguf"], "gone.gguf"),
        (["boss", "Hi", "--model", "local:", "--base-url", "http://localhost/v1"], "--base-url"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(greenroom, endpoint, arguments, cause):
    endpoint([])
    ended = greenroom("run", *arguments)
    (line,) = ended.err.splitlines()
    assert (ended.status, ended.out) == (2, "")
    assert cause in line
    assert "secret" not in line


def test_a_bug_is_one_line_with_no_key_until_verbose(greenroom, endpoint, monkeypatch):
    endpoint([])
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "private")

    def broken(*_):
        raise KeyError(key)

    monkeypatch.setattr("greenroom.cli.host.Host.prepare", broken)
    quiet, loud = greenroom("run", "boss", "Hi"), greenroom("run", "boss", "Hi", "-v")
    assert quiet.err == "error: unexpected KeyError: '[hidden]' (try --verbose)\n"
    assert "Traceback" in loud.err
    assert key not in loud.err


def test_the_demo_is_the_bi_team_on_real_data_and_prints_its_grounds(greenroom, endpoint):
    sql = (
        "SELECT name, sum(amount) FROM sales JOIN customers c ON c.id = customer_id "
        "WHERE country = 'France' GROUP BY name ORDER BY 2 DESC LIMIT 1"
    )
    endpoint({"bi-lead": [delegate("sql-analyst"), repeat], "sql-analyst": [f"```sql\n{sql}\n```"]})
    totals = {}
    for sale in sample.sales():
        if sale.customer.country == "France":
            totals[sale.customer.name] = totals.get(sale.customer.name, 0) + sale.amount
    name = max(totals, key=totals.get)
    ended = greenroom("demo", "Who is our best customer in France?")
    assert f'["{name}", {totals[name].normalize()}]' in ended.out
    assert f"from result-1: {sql}" in ended.err


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "greenroom", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "resume" in ended.stdout
    assert "typer" in imported
    assert not imported & {"openai", "sqlalchemy", "structlog", "rich", "fastapi", "duckdb", "mcp"}


@pytest.mark.slow
def test_mcp_servers_start_only_when_their_file_is_named(greenroom, endpoint):
    program = Path(__file__).parents[1] / "mcp/server.py"
    servers = {"kit": {"command": sys.executable, "args": [str(program)]}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    Path("any.md").write_text("---\nname: any\ndescription: Inherits.\n---\nWork.")
    endpoint([call("mcp__kit__echo", text="hello"), repeat] * 2)
    arguments = ("run", "any", "Hi", "--agents", "any.md")
    assert greenroom(*arguments).out.startswith("Error")
    assert greenroom(*arguments, "--mcp", ".mcp.json").out == "hello\n"


def test_settings_and_an_attached_pdf_reach_the_model_in_the_chosen_protocol(greenroom, endpoint):
    server = endpoint(["Nine."])
    Path("invoice.pdf").write_bytes(b"%PDF-1")
    Path(".greenroom/agents/reader.md").write_text("---\nname: reader\neffort: High\n---\nRead.")
    options = "--protocol", "responses", "--attach", "invoice.pdf", "--max-output-tokens", "99"
    assert greenroom("run", "reader", "Total?", *options).out == "Nine.\n"
    [body] = server.bodies
    assert (body["reasoning"]["effort"], body["max_output_tokens"]) == ("high", 99)
    assert body["input"][0]["content"][1]["filename"] == "invoice.pdf"


def test_a_flag_overrides_the_effort_in_an_agents_file(greenroom, endpoint):
    server = endpoint(["Hi."])
    Path(".greenroom/agents/reader.md").write_text("---\nname: reader\neffort: high\n---\nRead.")
    greenroom("run", "reader", "Hi", "--effort", "low")
    assert server.bodies[0]["reasoning_effort"] == "low"
