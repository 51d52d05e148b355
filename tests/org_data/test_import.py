import json
import zipfile
from datetime import date
from io import BytesIO

import pytest
import xlsxwriter

from greenroom import LimitReached
from greenroom.teams.org.data import (
    BUILT_IN_SCOPES,
    Canvas,
    DataScope,
    Goal,
    ImportRefused,
    MemoryOrgData,
    Resource,
    Role,
    ScopeChange,
    import_files,
    reading,
    sample_company,
    template_workbook,
)
from greenroom.tools.spreadsheet import ReadOptions
from tests.org_data.companies import Ticket


def workbook(**sheets):
    file = BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return "org.xlsx", file.getvalue()


def as_json(**scopes):
    return "org.json", json.dumps(scopes).encode()


def csv(text, name="resources.csv"):
    return name, text.encode()


async def stored(data, organization="acme"):
    return await data.load(organization, BUILT_IN_SCOPES)


async def imported(*files, **options):
    data = MemoryOrgData()
    await import_files(data, "acme", files, **options)
    return await stored(data)


async def problems(*files, **options):
    with pytest.raises(ImportRefused) as refusal:
        await imported(*files, **options)
    return [str(problem) for problem in refusal.value.problems]


async def test_the_template_round_trips():
    sample = sample_company()
    assert await imported(("org.xlsx", template_workbook(sample))) == sample


async def test_json_round_trips():
    sample = sample_company()
    dumped = {name: [r.model_dump(mode="json") for r in rs] for name, rs in sample.items()}
    assert await imported(as_json(**dumped)) == sample


@pytest.mark.slow
async def test_awkward_text_stays_text_through_the_template():
    names = ["=1+1", "007", "a; b", "Doe, Jo", "None", "[1]", "<r>x</r>", "1.50", "TRUE", "李\n雷"]
    records = {
        "roles": tuple(Role(name=name) for name in names),
        "resources": (
            *(Resource(name=name, roles=[name], title=name) for name in names),
            Resource(name="All", id="01", roles=names, reports_to="None", annual_cost=1.234),
        ),
        "canvases": tuple(Canvas(name=name, key_resources=[name]) for name in names),
        "goals": (Goal(name="Old", start_date=date(1850, 1, 2), target_value=-0.125),),
    }
    content = template_workbook(records)
    result = await imported(("org.xlsx", content))
    assert {scope: result[scope] for scope in records} == records
    with zipfile.ZipFile(BytesIO(content)) as archive:
        assert not [name for name in archive.namelist() if b"<f>" in archive.read(name)]


@pytest.mark.slow
async def test_an_empty_template_imports_nothing():
    file = ("org.xlsx", template_workbook())
    assert await problems(file, replace_all=True) == ["org.xlsx: there are no rows to import"]


async def test_every_fault_is_reported_by_sheet_and_line_and_nothing_changes(data):
    before = await stored(data, "larkspur")
    file = workbook(
        People=[
            ["Staff list"],
            [],
            ["Name", "Manager", "Roles", "Allocated hours", "Status"],
            ["Ann", "Bo", "Clerk", 40],
            ["Bo", "Ann", "Clerck", 40],
            ["ann ", None, None, 40],
            ["Cy", "Cy", None, "lots"],
            ["Di", None, None, -1, "asleep"],
            [None, "Di", None, 40],
            ["Ed", "Di", None, 40],
        ],
        Roles=[["name"], ["Clerk"]],
    )
    with pytest.raises(ImportRefused) as refusal:
        await import_files(data, "larkspur", [file], replace_all=True)
    assert [str(each).removeprefix("org.xlsx, People, ") for each in refusal.value.problems] == [
        "line 4, reports_to: it leads round in a cycle: Ann > Bo > Ann",
        "line 5, roles: 'Clerck' is not among the roles; did you mean 'Clerk'?",
        "line 6: 'ann' is already at org.xlsx, People, line 4; remove one, or give each an id",
        "line 7, allocated_hours: 'lots' is not a plain number, such as 1200 or 37.5",
        "line 7, reports_to: it leads round in a cycle: Cy > Cy",
        "line 8, status: it should be 'active', 'on_leave' or 'inactive', not 'asleep'",
        "line 8, allocated_hours: it should be greater than or equal to 0, not '-1'",
        "line 9, name: it must not be empty",
    ]
    assert await stored(data, "larkspur") == before


async def test_a_file_is_read_as_people_type_it():
    text = (
        "\ufeffStaff, March\r\n\r\nFull name;Reports To;Status;Skills;Salary (EUR);Shoe size\r\n"
        'Doe, Jo;-;Active;"Tax; Law";1.200,50;38\r\n;;;;;\r\n--;--;;;-;\r\n'
        "Bo;doe,  jo;On leave;tax, law;n/a;44\r\n"
    )
    data = MemoryOrgData()
    skills = csv("Name,Critical\nTax,X\nLaw,No\n", "Skills.csv")
    report = await import_files(data, "acme", [csv(text, "Acme - people (2).csv"), skills])
    assert (await stored(data))["resources"] == (
        Resource(name="Doe, Jo", functions=["Tax", "Law"], annual_cost=1200.5),
        Resource(name="Bo", reports_to="Doe, Jo", status="on_leave", functions=["Tax", "Law"]),
    )
    assert [each.critical for each in (await stored(data))["functions"]] == [True, False]
    assert "the column 'Shoe size' is left out" in report.notes[-1]


async def test_ids_tell_namesakes_apart():
    header = "id,name,reports_to\n1,Kim,\n2,Kim,1.0\n"
    people = (await imported(csv(header + "3,Lee,2.0\n4,Max,\n")))["resources"]
    assert [person.reports_to for person in people] == [None, "1", "2", None]
    file = as_json(resources=[{"id": 1.0, "name": "Kim"}, {"name": "Lee", "manager": 1}])
    assert (await imported(file))["resources"][1].reports_to == "1"
    [problem] = await problems(csv("id,name,manager\n1,Kim,\n2,Kim,\n3,Lee,Kim\n"))
    assert "line 4, reports_to: 2 resources are named 'Kim'; use an id, such as 1, 2" in problem


async def test_a_step_depends_on_the_step_of_that_name_in_its_own_process():
    steps = [
        {"name": name, "process": process, "dependsOn": before}
        for process in ("buy", "Sell")
        for name, before in (("Review", []), ("Approve", ["review"]))
    ]
    result = await imported(
        as_json(processes=[{"name": "Buy"}, {"name": "Sell"}], activities=steps)
    )
    assert [step.depends_on for step in result["activities"][1::2]] == [
        ("Buy / Review",),
        ("Sell / Review",),
    ]


async def test_an_ambiguous_date_needs_an_option():
    file = csv("name,due_date\nGrow,01/02/2031\n", "goals.csv")
    [problem] = await problems(file)
    assert "line 2 has '01/02/2031'" in problem
    assert "date_order" in problem
    [goal] = (await imported(file, options=ReadOptions(date_order="day-first")))["goals"]
    assert goal.due_date == date(2031, 2, 1)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (csv("name,annual_cost\nAnn,120k\nBo,90k\n"), "120k"),
        (csv("name,annual_cost (thousands)\nAnn,120\n"), "in 'thousands'"),
        (csv("name,capacity_hours\nAnn,5 days\n"), "in 'days'; write hours"),
        (csv("name,allocated_hours\nAnn,120%\n"), "is a percentage"),
        (csv("name,annual_cost\nAnn,5\nBo,6\nCy,#REF!\n"), "line 4, annual_cost: '#REF!'"),
        (csv("name,anual cost\nAnn,5\n"), "did you mean 'annual_cost'?"),
        (csv("name,title,title\nAnn,a,b\n"), "already a column for title"),
        (csv("name,title\nAnn,Clerk\nDoe, Jo,Clerk\nCy,Clerk\n"), "slipped (line 3"),
        (csv("title,department\nClerk,Tax\n"), "need a column 'name'"),
        (csv("name\nAnn\n", "export.csv"), "name it after one, or give its scope"),
        (csv("name,due_date\nGrow,2031-02-30\n", "goals.csv"), "is not a date"),
        (("resources.csv", b""), "it is empty"),
        (csv('{"roles": [', "a.json"), "not valid JSON: Expecting value: line 1"),
        (csv('{"roles": [], "roles": []}', "a.json"), "the key 'roles' twice"),
        (csv("[" * 100_000, "a.json"), "nested too deeply"),
        (as_json(roles=["Clerk"]), "must be a list of objects"),
        (as_json(roles=[{"name": "A"}, {"name": ["B"]}]), "roles, item 2, name"),
        (as_json(roles=[{"name": "\ud800"}]), "item 1, name"),
        (as_json(roles=[{"name": "A"}], gaols=[{"name": "B"}]), "did you mean 'goals'?"),
        (as_json(resources=[{"name": "A", "annual_cost": float("nan")}, {}]), "item 2, name"),
        (as_json(resources=[{"name": "A", "annual_cost": True}]), "not a plain number"),
        ("no-such-file.xlsx", "No such file"),
    ],
)
async def test_what_could_be_misread_is_refused_with_its_cause(file, cause):
    assert cause in "\n".join(await problems(file))


async def test_a_scope_is_replaced_and_the_others_are_kept(data):
    file = csv("name,critical\nBrindle Circuits,no\nNew Ally,no\n", "../../export.csv")
    expected = (ScopeChange("partners", records=2, added=1, changed=1, removed=1),)
    before = await stored(data, "larkspur")
    trial = await import_files(data, "larkspur", [file], scope="partners", dry_run=True)
    assert (trial.changes, await stored(data, "larkspur")) == (expected, before)
    assert (await import_files(data, "larkspur", [file], scope="partners")).changes == expected
    after = await stored(data, "larkspur")
    assert [name for name in after if after[name] != before[name]] == ["partners"]
    await import_files(data, "larkspur", [file], scope="partners", replace_all=True)
    assert [name for name, rows in (await stored(data, "larkspur")).items() if rows] == ["partners"]


async def test_references_are_checked_against_what_is_stored_in_both_directions(data):
    goals = as_json(goals=[{"name": "Grow", "owner": "priya raman"}])
    await import_files(data, "larkspur", [goals])
    assert (await stored(data, "larkspur"))["goals"][0].owner == "Priya Raman"
    with pytest.raises(ImportRefused, match="not among the resources"):
        await import_files(data, "other", [goals])
    with pytest.raises(ImportRefused, match="stored data, goals, owner: 'Grow' refers to 'Priya"):
        await import_files(data, "larkspur", [as_json(resources=[{"name": "Ann"}])])


@pytest.mark.slow
async def test_a_hosts_scope_has_a_sheet_and_is_checked():
    scopes, data = [DataScope("tickets", Ticket)], MemoryOrgData()
    records = {"resources": [Resource(name="Ann")], "tickets": (Ticket(name="T", owner="Ann"),)}
    file = ("org.xlsx", template_workbook(records, extra_scopes=scopes))
    await import_files(data, "acme", [file], extra_scopes=scopes)
    assert await data.load("acme", scopes) == {"tickets": records["tickets"]}
    stray = as_json(tickets=[{"name": "T", "owner": "Bo"}])
    assert "not among the resources" in (await problems(stray, extra_scopes=scopes))[0]


async def test_a_long_cycle_is_one_short_problem():
    ring = [{"name": f"P{n}", "reports_to": f"P{(n + 1) % 5000}"} for n in range(5000)]
    [problem] = await problems(as_json(resources=ring))
    assert problem.endswith("P8 > P9 > ... > P0")


async def test_limits_are_stated(monkeypatch):
    with pytest.raises(ImportRefused, match="Checking stopped at 100 problems"):
        await imported(as_json(roles=[{"name": "Same"}] * 500))
    with pytest.raises(LimitReached, match="33,554,432 bytes"):
        await imported(("roles.csv", bytes(33 << 20)))
    monkeypatch.setattr(reading, "MAX_RECORDS", 1)
    with pytest.raises(LimitReached, match="1 records at most"):
        await imported(as_json(roles=[{"name": "A"}], goals=[{"name": "B"}]))
