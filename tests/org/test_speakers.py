import pytest

from greenroom.teams.org import OrgAgent
from greenroom.teams.org.chat.speakers import experts, mentioned, volunteers


def agent(name, **fields):
    basics = {"role_title": "Advisor", "system_prompt": "Advise.", "created_at": 0, "updated_at": 0}
    return OrgAgent(id=name, name=name, organization_id="acme", **basics, **fields)


def names(agents):
    return [each.name for each in agents]


CAST = [agent(name) for name in ("CFO", "CFO Advisor", "Devil's Advocate", "C++ (dev)", "财务")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@CFO Advisor, then @cfo?", ["CFO Advisor", "CFO"]),
        ("@CFO advisors differ", ["CFO"]),
        ("**@devil\u2019s\u00a0 advocate** and @Devil's Advocate", ["Devil's Advocate"]),
        ("@cfo-advisor and @devils-advocate", ["CFO Advisor", "Devil's Advocate"]),
        ("@Devil's_Advocate, then @CFOAdvisor", ["Devil's Advocate", "CFO Advisor"]),
        ("(@C++ (dev))", ["C++ (dev)"]),
        ("请问\uff20财务你好", ["财务"]),
        ("write to ann@cfo.example or @CFOs", []),
        ("@CFO Advisor first, then @everyone", ["CFO Advisor", "CFO", *names(CAST[2:])]),
        ("\uff20all", names(CAST)),
    ],
)
def test_a_mention_is_the_longest_whole_name(text, expected):
    assert names(mentioned(text, CAST, CAST)) == expected


def test_a_name_spelled_exactly_wins_over_another_spelled_loosely():
    cast = [agent("Jo-Ann"), agent("Jo Ann")]
    assert names(mentioned("@jo-ann, then @jo ann", cast, cast)) == ["Jo-Ann", "Jo Ann"]


def test_an_absent_agents_name_does_not_call_a_shorter_one():
    assert mentioned("@CFO Advisor", CAST, CAST[:1]) == []


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("Which PROCESS is slow?", True),
        ("one capability", True),
        ("our teams", True),
        ("the org  chart", True),
        ("an OKR", True),
        ("steam processing", False),
    ],
)
def test_expertise_matches_whole_words_in_either_number(text, matches):
    expert = agent("Ann", expertise_areas="processes, capabilities,team,org chart,OKRs")
    assert bool(experts(text, [expert])) is matches


def test_expertise_and_personality_decide_who_speaks_unasked():
    cast = [
        agent("Quiet", assertiveness=10),
        agent("Plain"),
        agent("Critic", reaction_tendency="Critical"),
        agent("Taxman", expertise_areas="tax"),
    ]
    assert names(volunteers("About tax", cast)) == ["Taxman", "Critic"]
    assert names(volunteers("Hello", cast[:2])) == ["Plain"]
