"""Files as a new user fills them in."""

from io import BytesIO

import pytest
import xlsxwriter

from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data import ImportRefused, MemoryOrgData, import_files
from tests.org_data.test_import import as_json, csv, imported, problems, stored


async def off_track(clock, file):
    data = MemoryOrgData()
    report = await import_files(data, "acme", [file])
    found = await ContextLoader(data, clock=clock).health_signals("acme")
    return [each.message for each in found], report.notes


async def test_a_goal_above_its_target_is_reached_only_if_something_says_that_up_is_good(clock):
    goals = [
        {"name": "No start"},
        {"name": "Down", "direction": "down"},
        {"name": "Down and reached", "direction": "down", "current_value": 4},
        {"name": "Up", "direction": "up"},
        {"name": "From nothing", "start_value": 0},
    ]
    usual = {"current_value": 9, "target_value": 5, "due_date": "2027-01-05"}
    found, [note] = await off_track(clock, as_json(goals=[usual | each for each in goals]))
    assert found == [
        f'The goal "{name}" is 10 days overdue: at 9 against 5.' for name in ("No start", "Down")
    ]
    assert "item 1: the goal is above its target and has no start_value" in note


@pytest.mark.slow
async def test_a_goals_percentages_are_read_as_they_are_shown(clock):
    header = "name,status,start_value,current_value,target_value\n"
    rows = "A,at_risk,50%,55%,95%\nB,at_risk,0.4%,0.38%,0.1%\nC,at_risk,0.004,0.0038,0.001\n"
    found, _ = await off_track(clock, csv(header + rows, "goals.csv"))
    assert [message.partition("at ")[2].partition(" at ")[2] for message in found] == [
        "55 against 95 %.",
        "0.38 against 0.1 %.",
        "0.0038 against 0.001.",
    ]
    [problem] = await problems(csv(header + "A,active,0,55%,0.95\n", "goals.csv"))
    assert "target_value: '0.95' stands beside percentages" in problem


async def test_rows_after_a_blank_one_are_records_and_footers_are_not():
    text = "name,allocated_hours\nAnn Lee,30\nBo Kim,50\n\nCy Park,\nDi Novak Jr.,\n"
    data, footer = MemoryOrgData(), "Total,80\n\nSource: the payroll system\n"
    report = await import_files(data, "acme", [csv(text + footer)])
    assert len((await stored(data))["resources"]) == 4
    assert len([note for note in report.notes if "left out as a footer" in note]) == 2


async def test_a_guessed_decimal_mark_is_reported():
    report = await import_files(
        MemoryOrgData(), "acme", [csv("Name,Salary\nAnn,85.000\nBo,92.500\n")]
    )
    assert "Salary" in report.notes[0]
    assert "85.000" in report.notes[0]


@pytest.mark.slow
async def test_errors_and_percentages_in_a_workbooks_cells_are_named():
    file = BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet, percent = book.add_worksheet("people"), book.add_format({"num_format": "0%"})
        sheet.write_row(0, 0, ["name", "department", "allocated_hours", "annual_cost"])
        sheet.write_column(1, 0, ["Ann", "Bo"])
        sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(1, 3, "=#REF!", None, "#REF!")
        sheet.write_row(2, 2, [1.2, 0.5], percent)
    found = await problems(("org.xlsx", file.getvalue()))
    assert [each.split(", ", 2)[2].partition(";")[0] for each in found] == [
        "line 2, department: '#DIV/0!' is a formula's error",
        "line 2, annual_cost: '#REF!' is a formula's error",
        "line 3, allocated_hours: '120%' is a percentage",
        "line 3, annual_cost: '50%' is a percentage",
    ]


async def test_an_untouched_sample_neither_blocks_an_import_nor_clutters_its_problems(data):
    with pytest.raises(ImportRefused) as refusal:
        await import_files(data, "larkspur", [as_json(resources=[{"name": "Ann", "manager": "X"}])])
    assert len(refusal.value.problems) == 1
    people = as_json(resources=[{"name": "Ann"}])
    report = await import_files(data, "larkspur", [people])
    assert "replace the whole sample" in report.notes[0]
    assert await stored(data, "larkspur") == await imported(people)
