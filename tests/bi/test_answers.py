"""What code does for an analyst, and how an answer shows its grounds."""

from itertools import pairwise

import pytest

from greenroom import Runtime, Source
from greenroom.teams.bi import BiTeam, sample
from greenroom.teams.bi.analysis import MAX_FAILED_QUERIES, NO_QUERY, sql_in
from greenroom.teams.bi.figures import Numbers, figures_in
from greenroom.testing import ScriptedModel, call

COUNT = "SELECT count(*) AS n FROM sales"
TASK = call("task", subagent_type="sql-analyst", prompt="How many?")


def block(sql):
    return f"Here it is:\n```sql\n{sql}\n```\nThat gives 999."


def repeat(request):
    return request.messages[-1].text


@pytest.fixture
def ask(tmp_path, store):
    team = BiTeam(database=sample.write_database(tmp_path / "sales.db"), artifacts=store)

    async def ask(analyst, *lead, first=TASK, questions=("How many?",), **options):
        with ScriptedModel({"bi-lead": [first, *lead], "sql-analyst": analyst}) as model:
            async with Runtime(model=model) as rt:
                team.install(rt)
                for question in questions:
                    result = await rt.run("bi-lead", question, session="s1", **options)
        return result, model

    return ask


async def test_sql_in_a_reply_is_run_and_the_whole_question_takes_three_requests(ask):
    result, model = await ask([block(COUNT)], repeat)
    assert result.output == '1 row, handle result-1\n["n"]\n[1200]'
    assert result.sources == (Source(COUNT, "result-1"),)
    assert len(model.requests) == result.usage.requests == 3


async def test_a_call_written_in_a_block_is_made_though_its_query_has_line_breaks(ask):
    sql = COUNT.replace(" FROM", "\nFROM")
    written = f'```sql\n{{"name": "sql_execute", "arguments": {{"sql": "{sql}"}}}}\n```'
    result, _ = await ask([written], repeat)
    assert result.sources == (Source(sql, "result-1"),)


async def test_an_analyst_is_asked_for_a_bare_query_and_shown_a_failed_one_once(ask):
    _, model = await ask(["```sql\nSELECT x FROM sales\n```", block(COUNT)], "1,200.")
    system, _, written, error = model.requests_from("sql-analyst")[1].messages
    assert system.text.endswith("in a ```sql block, and nothing else.")
    assert (written.text, len(written.tool_calls)) == ("", 1)
    assert error.text.endswith("only the corrected query, in a ```sql block.")


async def test_each_request_starts_with_the_one_before_so_that_caches_hit(ask):
    tries = [block("SELECT x FROM sales"), block("SELECT y FROM sales"), block(COUNT)]
    _, model = await ask(tries, "1,200.", "As I said.", questions=["How many?", "Really?"])
    for agent in ("bi-lead", "sql-analyst"):
        requests = model.requests_from(agent)
        assert len(requests) == 3
        for before, after in pairwise(requests):
            assert repr(after.tools) == repr(before.tools)
            assert after.messages[: len(before.messages)] == before.messages


async def test_sql_that_has_run_is_not_run_again_for_being_quoted(ask):
    result, _ = await ask(
        [call("sql_execute", sql=COUNT), f"1,200, by `{COUNT};`\n{COUNT};"], repeat
    )
    assert result.sources == (Source(COUNT, "result-1"),)
    assert result.output.endswith("(Its handle is result-1.)")


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("SELECT count(*) FROM sale", "Tables like sale: sales,"),
        ("SELECT s.amout FROM sales s", "Columns like amout: sales.amount,"),
        ("SELECT s.price FROM sales s, products p", "Write p.price in place of s.price."),
        ("SELECT id FROM sales s, products p", "Write s.id or p.id in place of id."),
        ("SELECT c.customer_id FROM sales s, customers c", "Write c.id in place of c.customer_id."),
        (
            "SELECT s.country FROM sales s",
            "country is in customers, which the query does not join.",
        ),
        ("SELECT sold FROM sales", "Columns like sold: sales.sold_on, sales."),
        (
            "SELECT 1 FROM sales s JOIN products p ON p.price = s.price",
            "sales has only: id, sold_on,",
        ),
        (
            "SELECT count(*) FROM products p WHERE p.category IN ('tea')",
            "No row has products.category = 'tea'. Its values are: 'Infusions', 'Tea', 'Teaware'.",
        ),
        (
            "SELECT * FROM customers WHERE name = 'amberwick bakery'",
            "The nearest values are: 'Amberwick Bakery',",
        ),
    ],
)
async def test_a_query_goes_back_with_the_real_names_and_values(ask, sql, hint):
    result, model = await ask([block(sql), block(COUNT)], "There are 1,200.")
    assert hint in repeat(model.requests_from("sql-analyst")[1])
    assert (result.output, [each.query for each in result.sources]) == ("There are 1,200.", [COUNT])


async def test_a_result_that_is_rightly_empty_costs_no_request(ask):
    result, _ = await ask([block("SELECT id FROM products WHERE name = 'Chamomile' AND 0")], repeat)
    assert result.output.startswith("0 rows")


async def test_an_analyst_that_repeats_a_query_is_stopped_with_its_result(ask):
    result, _ = await ask([call("sql_execute", sql=COUNT)] * 3, repeat)
    assert result.output == '1 row, handle result-3\n["n"]\n[1200]'


async def test_repairs_are_bounded(ask):
    tries = [block(f"SELECT x{n} FROM sales") for n in range(MAX_FAILED_QUERIES)]
    result, _ = await ask(tries, repeat)
    assert result.output.startswith("I gave up")
    assert result.sources == ()


@pytest.mark.parametrize("analyst", [["It is 42."], [block("SELECT x FROM sales"), "It is 42."]])
async def test_the_lead_is_told_when_no_query_ran_and_the_user_of_the_figure(ask, analyst):
    result, model = await ask(analyst, "It is 42.")
    assert NO_QUERY in repeat(model.requests[-1])
    assert result.output == "It is 42.\n\nNot found in the query results: 42."


async def test_an_answer_rests_on_the_last_query_and_on_those_that_hold_its_figures(ask):
    queries = ["SELECT 'unused'", "SELECT id * 7 FROM sales", COUNT]
    analyst = [*(call("sql_execute", sql=sql) for sql in queries), "Done."]
    result, _ = await ask(analyst, "Of 1,200, the highest is 8,393.")
    assert result.output == "Of 1,200, the highest is 8,393."
    assert [each.handle for each in result.sources] == ["result-2", "result-3"]


async def test_a_follow_up_may_quote_an_earlier_result_and_the_question(ask):
    answer = "It was 1,200, so not 77."
    result, _ = await ask([block(COUNT)], "1,200.", answer, questions=["How many?", "Not 77?"])
    assert result.output == answer


async def test_a_typed_answer_gets_sources_and_no_extra_line(ask):
    result, _ = await ask([block(COUNT)], '{"result": 5}', output_type=int)
    assert (result.output, len(result.sources)) == (5, 1)


@pytest.mark.parametrize(
    ("reply", "sql"),
    [
        ("```sql\nSELECT 1\n```", "SELECT 1"),
        ("```SELECT 1\nFROM t```", "SELECT 1\nFROM t"),
        ("```sql SELECT 1```", "SELECT 1"),
        ("```\n-- why\nwith a as (select 1) select 2", "-- why\nwith a as (select 1) select 2"),
        ("Was:\n```sql\nSELECT 1\n```\nNow:\n```postgresql\nSELECT 2\n```", "SELECT 2"),
        ("Try this:\nSELECT 1\nFROM t;\nIt works.", "SELECT 1\nFROM t"),
        ("```sql\nDROP TABLE t\n```", None),
        ("```\nname  total\nAda  3\n```", None),
        ("Select customers bought more.\nWith tea as the leader.", None),
    ],
)
def test_a_query_is_found_as_models_write_it(reply, sql):
    assert sql_in(reply) == sql


@pytest.mark.parametrize(
    ("answer", "unsupported"),
    [
        ("$13,542.02, or 13542, 13.5k, about 13,500, 14 thousand or 13.542,02 €", []),
        ("13,542.20, 13,600 and 10,000", ["13,542.20", "13,600", "10,000"]),
        ("It fell by 7.4, to 25.6% or 26 percent; not 27%", ["27%"]),
        ("In 2024-03, and on 2024-03-01, but not in 2020", ["2020"]),
        ("1. Ada\n22) Bo\n| 9 | Cy |\nQ4, 5th, #6, result-8, top-10.png", []),
        ("It is 49.62, and 99 is not.\n```sql\nLIMIT 88\n```", ["99"]),
        ("Up 12-15 units", ["12", "15"]),
    ],
)
def test_a_figure_is_supported_by_simple_rounding_and_nothing_else(answer, unsupported):
    numbers = Numbers(['["2024-03-01", 13542.02, -7.4, 0.2561, 49.62]'])
    assert [each.text for each in figures_in(answer) if each not in numbers] == unsupported


@pytest.mark.parametrize(
    "words",
    [
        "I need to query the database for that.",
        'sql-analyst, {"prompt": "Count"}',
        '{"name": "task", "arguments": {"subagent_type": "sql-analyst", "prompt": "How many?"}}',
        call("task", subagent_type="sql-analyst", prompt="SELECT guess FROM sales"),
        block("SELECT 1"),
    ],
)
async def test_a_lead_that_only_says_it_will_delegate_does(ask, words):
    result, model = await ask([block(COUNT)], "1,200.", first=words)
    assert repeat(model.requests_from("sql-analyst")[0]) == "How many?"
    assert (result.output, len(model.requests)) == ("1,200.", 3)


async def test_the_analyst_gets_the_part_of_a_question_that_the_lead_dropped(ask):
    question = "How many? Count every sale since we opened, refunds too."
    _, model = await ask([block(COUNT)], "1,200.", questions=[question])
    assert repeat(model.requests_from("sql-analyst")[0]).endswith(f"own words: {question}")


@pytest.mark.parametrize(("question", "is_shown"), [("How many?", False), ("Draw it", True)])
async def test_the_chart_tool_waits_for_a_result_and_a_wish_for_it(ask, question, is_shown):
    _, model = await ask([block(COUNT)], "1,200.", questions=[question])
    offered = [[spec.name for spec in each.tools] for each in model.requests_from("bi-lead")]
    assert ["draw_chart" in names for names in offered] == [False, is_shown]
    task = next(spec for spec in model.requests[0].tools if spec.name == "task")
    assert set(task.parameters["properties"]) == {"subagent_type", "prompt"}


async def test_small_talk_is_left_alone(ask):
    result, model = await ask([], first="Hello. What would you like to know?")
    assert (result.sources, len(model.requests)) == ((), 1)


@pytest.mark.parametrize(
    ("question", "more"),
    [("Plot it", "\n\nSaved n-by-country.png and n-by-country.svg."), ("In the org chart?", "")],
)
async def test_a_chart_that_the_lead_forgot_is_drawn_with_no_request(ask, question, more):
    sql = "SELECT country, count(*) AS n FROM customers GROUP BY 1"
    result, model = await ask([block(sql)], "Here it is.", questions=[question])
    assert (result.output, len(model.requests)) == (f"Here it is.{more}", 3)
