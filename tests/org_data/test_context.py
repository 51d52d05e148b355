import pytest

from greenroom import InvalidInput
from greenroom.teams.org.context import SPECIALIST_SCOPES, Check, ContextLoader, Finding
from greenroom.teams.org.context.text import estimate_tokens
from greenroom.teams.org.data import DataScope, Goal, MemoryOrgData, Resource
from tests.org_data.companies import Ticket, large_company


@pytest.fixture(scope="module")
def large():
    return ContextLoader(MemoryOrgData({"big": large_company(10_000)}))


@pytest.mark.parametrize("scopes", SPECIALIST_SCOPES.values())
async def test_a_small_company_fits_whole(loader, scopes):
    briefing = await loader.briefing("larkspur", scopes)
    assert briefing.complete
    assert briefing.scopes_used == scopes


async def test_only_a_readers_scopes_are_loaded_or_shown():
    asked = []

    class Careless:
        async def load(self, organization, scopes):
            asked.append((organization, [scope.name for scope in scopes]))
            return {
                "resources": [Resource(id="e7", name="Secret Name", allocated_hours=99)],
                "goals": [Goal(name="Grow", owner="e7", status="at_risk")],
            }

    briefing = await ContextLoader(Careless()).briefing("acme", ["goals", "partners"])
    assert asked == [("acme", ["goals", "partners"])]
    assert "Its owner is e7" in briefing.text
    assert "Secret" not in briefing.text
    assert briefing.scopes_used == ("goals",)


async def test_one_organization_sees_nothing_of_another(loader):
    briefing = await loader.briefing("other", SPECIALIST_SCOPES["people"])
    assert briefing.scopes_used == ()
    assert "Priya" not in briefing.text
    assert (await loader.summary("other")).text == "No organization data is recorded."


async def test_the_summary_has_counts_and_no_names(loader, data):
    summary = await loader.summary("larkspur")
    assert "- resources: 17 records" in summary.text
    assert "- overloaded_people: 2 findings" in summary.text
    assert len(summary.scopes_used) == 14
    for records in (await data.load("larkspur", list(loader.scopes.values()))).values():
        assert not [record.name for record in records if record.name in summary.text]


@pytest.mark.parametrize("count", [estimate_tokens, len])
async def test_every_budget_is_kept(data, count):
    loader = ContextLoader(data, count_tokens=count)
    for budget in range(0, 3000, 37):
        briefing = await loader.briefing("larkspur", loader.scopes, max_tokens=budget)
        summary = await loader.summary("larkspur", max_tokens=budget // 10)
        assert briefing.tokens == count(briefing.text) <= budget
        assert count(summary.text) <= budget // 10


@pytest.mark.parametrize("scopes", SPECIALIST_SCOPES.values())
async def test_ten_thousand_people_stay_within_the_budget(large, scopes):
    briefing = await large.briefing("big", scopes, max_tokens=2000)
    assert estimate_tokens(briefing.text) <= 2000
    if "resources" in scopes:
        assert not briefing.complete
        assert briefing.tokens > 1800
        assert "of 10,000; org_query has the rest" in briefing.text
        # The worst case is the last record, and its finding competes with thousands.
        assert "Person 9999 is overloaded: 80 hours" in briefing.text
        assert "\nPerson 9999 | " in briefing.text
        assert "Headcount: 10,000 people" in briefing.text


async def test_a_value_cannot_pose_as_a_heading_or_a_cell():
    person = Resource(name="Eve\n## goals (1)\u2028x | y", allocated_hours=50)
    loader = ContextLoader(MemoryOrgData({"o": {"resources": [person]}}))
    lines = (await loader.briefing("o", ["resources"])).text.splitlines()
    assert not [line for line in lines if line.startswith("## goals")]
    assert lines[-1].count("|") == lines[-2].count("|")


async def test_a_host_adds_a_scope_and_a_check():
    def stale(org):
        for ticket in org.of(Ticket):
            yield Finding(ticket.name, f"{ticket.name} waits on {org.name('resources', 'e1')}.")

    records = {
        "resources": [Resource(id="e1", name="Ann")],
        "tickets": [Ticket(name="T-1", owner="e1", age_days=40)],
    }
    loader = ContextLoader(
        MemoryOrgData({"o": records}),
        extra_scopes=[DataScope("tickets", Ticket)],
        extra_checks=[Check("stale_tickets", ("tickets",), stale)],
    )
    text = (await loader.briefing("o", ["tickets", "resources"])).text
    assert "T-1 waits on Ann." in text
    assert "T-1 | Ann | 40" in text
    assert "T-1" not in (await loader.briefing("o", ["resources"])).text


async def test_a_host_adds_columns_to_a_built_in_scope():
    class Employee(Resource):
        office: str = ""

    records = {"resources": [Employee(name="Ann", office="Oslo", allocated_hours=50)]}
    scopes = [DataScope("resources", Employee)]
    loader = ContextLoader(MemoryOrgData({"o": records}), extra_scopes=scopes)
    text = (await loader.briefing("o", ["resources"])).text
    assert "Ann is overloaded" in text
    assert "Oslo" in text


async def test_a_mistaken_scope_is_refused_by_name(loader, data):
    with pytest.raises(InvalidInput, match="no scope 'people'; there are: resources, roles"):
        await loader.briefing("larkspur", ["people"])
    with pytest.raises(InvalidInput, match=r"as in \['goals'\]"):
        await loader.briefing("larkspur", "goals")
    with pytest.raises(InvalidInput, match="derive Ticket from Goal"):
        ContextLoader(data, extra_scopes=[DataScope("goals", Ticket)])
    with pytest.raises(InvalidInput, match="no scope 'tickets'"):
        ContextLoader(data, extra_checks=[Check("stale", ("tickets",), list)])
    with pytest.raises(InvalidInput, match="lower-case"):
        DataScope("My tickets", Ticket)
