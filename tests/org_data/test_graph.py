import pytest

from greenroom import InvalidInput, NotFound, ToolError
from greenroom.teams.org.context import SPECIALIST_SCOPES, ContextLoader
from greenroom.teams.org.data import Activity, MemoryOrgData, Process, Resource, Role
from tests.org_data.test_tools import asker


async def test_a_slow_process_is_traced_to_the_one_person_who_can_do_its_step(loader):
    [why] = await loader.explain("larkspur", "firmware release", SPECIALIST_SCOPES["process"])
    assert why.lines()[1:] == [
        "- Firmware release waits 14 hours at Sign firmware, which is 1 hour of work.",
        "  - Sign firmware depends on Priya Raman, who is at 145%: 58 of 40 hours a week.",
        "    - Priya Raman is the only one who can do Firmware signing, "
        "which Firmware Engineer needs.",
    ]
    assert why.chain[1].evidence == {
        "status": "active",
        "capacity_hours": 40,
        "allocated_hours": 58,
    }


@pytest.mark.parametrize("scopes", [*SPECIALIST_SCOPES.values(), ("processes", "activities")])
async def test_every_problem_has_a_chain_that_stays_in_the_readers_scopes(loader, scopes):
    problems = [f for f in await loader.health_signals("larkspur", scopes) if f.severity != "info"]
    assert len({each.key for each in problems}) == len(problems) > 0
    for why in await loader.explain_findings("larkspur", problems, scopes):
        assert why.chain
        assert {link.scope for link in why.chain} <= set(scopes)
        assert "resources" in scopes or "145%" not in why.model_dump_json()


async def test_an_overspend_is_traced_to_its_lines(loader):
    [why] = await loader.explain("larkspur", "Operations", kind="overspend")
    assert [link.text for link in why.chain] == ["Parts cost 187,000 against 150,000."]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("priya raman", "Nobody else can do Firmware signing."),
        ("Priya Raman", "Firmware release stalls (2 runs a month), which holds up Roll out."),
        ("Priya Raman", "New finding: Nobody active can do Firmware signing"),
        ("Gabriel Antunes", "The goal Grow recurring revenue rests on it."),
        ("Controller", "Nobody outside the role can do Payroll."),
        ("Controller", "The step Refund needs that role."),
        ("Brindle Circuits", "Sensor kits relies on that partner, and brings 2,160,000 a year."),
        ("Brindle Circuits", "holds up Calibrate sensors, Ship kit."),
    ],
)
async def test_a_loss_is_followed_to_what_depends_on_it(loader, name, expected):
    assert expected in "\n".join((await loader.impact("larkspur", name)).lines())


async def test_the_tools_walk_into_no_scope_that_the_agent_lacks(loader):
    ask = asker(loader)
    effects = await ask("org_impact", name="Priya Raman")
    assert "Firmware signing" in effects
    assert "Sign firmware" not in effects + await ask("org_explain", name="Priya")
    with pytest.raises(ToolError, match="not among the resources or roles"):
        await ask("org_impact", name="Brindle Circuits")
    with pytest.raises(ToolError, match="not among the scopes"):
        await ask("org_impact", name="Brindle Circuits", scope="partners")
    with pytest.raises(ToolError, match="no finding about 'Returns'; there are some about: Priya"):
        await ask("org_explain", name="Returns")


async def test_namesakes_cycles_and_dangling_ids_in_a_hosts_data_are_handled():
    steps = [
        Activity(id="a", name="A", process="P", depends_on=["b", "gone"], assigned_to="1"),
        Activity(id="b", name="B", process="P", depends_on=["a"], role="gone"),
    ]
    people = [Resource(id=id, name="Kim", allocated_hours=60, roles=["gone"]) for id in "12"]
    records = {"resources": people, "activities": steps, "processes": [Process(name="P")]}
    loader = ContextLoader(MemoryOrgData({"o": {**records, "roles": [Role(name="Cook")]}}))
    with pytest.raises(InvalidInput, match="'1' in resources, '2' in resources"):
        await loader.impact("o", "Kim")
    with pytest.raises(NotFound, match="did you mean 'Cook'"):
        await loader.impact("o", "Cok")
    assert "  - P stalls, which holds up B." in (await loader.impact("o", "1")).lines()
    assert len({why.key for why in await loader.explain("o", "Kim")}) == 2
