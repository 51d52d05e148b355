"""Larkspur Instruments is an invented maker of greenhouse sensors, with planted problems.

The company and its people are fiction. The comments mark the problems.
"""

# ruff: noqa: E501

from datetime import date, timedelta
from functools import partial
from typing import Any

from greenroom import Clock
from greenroom.teams.org.data.models import Activity, Process
from greenroom.teams.org.data.record import Record, day_of
from greenroom.teams.org.data.scopes import BUILT_IN_SCOPES
from greenroom.teams.org.data.source import HistoricalOrgData, Records

# Each table is a header and rows. Lists are split at "+", and dates are days from today, and
# the period is last month.
_TABLES = {
    # Priya Raman and Tomas Weller are overloaded. Marcus Oyelaran has 11 direct reports.
    # Only Priya Raman can sign firmware, and only Ines Calloway can run payroll.
    "resources": """
name             | type | department  | reports_to      | roles              | functions                          | allocated_hours | annual_cost
Helena Marsh     |      | Leadership  |                 | Chief Executive    | Budgeting + Negotiation            | 40 | 180000
Marcus Oyelaran  |      | Engineering | Helena Marsh    | Engineering Lead   | Hardware design + Cloud services   | 40 | 150000
Priya Raman      |      | Engineering | Marcus Oyelaran | Firmware Engineer  | Embedded C + Firmware signing      | 58 | 130000
Jonas Eklund     |      | Engineering | Marcus Oyelaran | Firmware Engineer  | Embedded C                         | 36 | 110000
Mei Tanabe       |      | Engineering | Marcus Oyelaran | Hardware Engineer  | Hardware design + Calibration      | 38 | 115000
Owen Pritchard   |      | Engineering | Marcus Oyelaran | Hardware Engineer  | Hardware design                    | 34 | 105000
Zoë Lindqvist    |      | Engineering | Marcus Oyelaran | Software Engineer  | Cloud services                     | 39 | 120000
Farid Mansour    |      | Engineering | Marcus Oyelaran | Software Engineer  | Cloud services                     | 37 | 110000
Lucía Ferrer     |      | Engineering | Marcus Oyelaran | Software Engineer  | Cloud services + Embedded C        | 35 | 110000
Tomas Weller     |      | Operations  | Marcus Oyelaran | Technician         | Calibration + Assembly             | 46 | 65000
Abena Owusu      |      | Operations  | Marcus Oyelaran | Technician         | Assembly                           | 38 | 60000
Dmitri Sorel     |      | Operations  | Marcus Oyelaran | Technician         | Assembly                           | 32 | 60000
Nora Halloran    |      | Operations  | Marcus Oyelaran | Support Specialist | Troubleshooting                    | 40 | 55000
Gabriel Antunes  |      | Sales       | Helena Marsh    | Account Manager    | Negotiation                        | 38 | 120000
Hana Kovar       |      | Sales       | Gabriel Antunes | Account Manager    | Negotiation + Troubleshooting      | 30 | 90000
Ines Calloway    |      | Finance     | Helena Marsh    | Controller         | Budgeting + Payroll                | 39 | 100000
Build server     | automation | Engineering |           |                    |                                    |    | 6000
""",
    # Nobody is Quality Manager, and one Support Specialist does the work of three.
    "roles": """
name               | department  | required_headcount | functions
Chief Executive    | Leadership  | 1 | Budgeting
Engineering Lead   | Engineering | 1 | Hardware design
Firmware Engineer  | Engineering | 2 | Embedded C + Firmware signing
Hardware Engineer  | Engineering | 2 | Hardware design
Software Engineer  | Engineering | 3 | Cloud services
Technician         | Operations  | 3 | Assembly + Calibration
Support Specialist | Operations  | 3 | Troubleshooting
Quality Manager    | Operations  | 1 | Safety certification
Account Manager    | Sales       | 2 | Negotiation
Controller         | Finance     | 1 | Budgeting + Payroll
""",
    # Nobody can do Safety certification.
    "functions": """
name                 | category    | critical
Embedded C           | Engineering | yes
Firmware signing     | Engineering | yes
Hardware design      | Engineering | yes
Cloud services       | Engineering | yes
Assembly             | Operations  | no
Calibration          | Operations  | yes
Troubleshooting      | Operations  | no
Safety certification | Operations  | yes
Negotiation          | Commercial  | no
Budgeting            | Commercial  | no
Payroll              | Commercial  | no
""",
    # Returns has no owner and no description, and was last reviewed 500 days ago.
    "processes": """
name             | owner           | runs_per_month | last_reviewed | description
Order fulfilment | Abena Owusu     | 60 | -90  | From a signed order to a shipped, calibrated sensor kit.
Firmware release | Marcus Oyelaran | 2  | -30  | From a merged change to an update on customers' devices.
Returns          |                 | 8  | -500 |
""",
    # Orders queue at Calibrate sensors, and releases at Sign firmware. Nobody can Inspect return.
    "activities": """
name              | process          | type      | assigned_to   | role               | depends_on        | work_hours | wait_hours
Enter order       | Order fulfilment | manual    | Hana Kovar    | Account Manager    |                   | 1 | 3
Assemble kit      | Order fulfilment | hybrid    | Abena Owusu   | Technician         | Enter order       | 2 | 10
Calibrate sensors | Order fulfilment | hybrid    | Tomas Weller  | Technician         | Assemble kit      | 2 | 70
Send invoice      | Order fulfilment | automated |               | Controller         | Enter order       | 0 | 1
Ship kit          | Order fulfilment | handoff   | Dmitri Sorel  | Technician         | Calibrate sensors | 1 | 11
Build image       | Firmware release | automated | Build server  |                    |                   | 1 | 0
Test on devices   | Firmware release | manual    | Jonas Eklund  | Firmware Engineer  | Build image       | 8 | 8
Sign firmware     | Firmware release | decision  | Priya Raman   | Firmware Engineer  | Test on devices   | 1 | 14
Roll out          | Firmware release | automated | Build server  |                    | Sign firmware     | 0 | 8
Log return        | Returns          | manual    | Nora Halloran | Support Specialist |                   | 1 | 7
Inspect return    | Returns          | manual    |               | Quality Manager    | Log return        | 2 | 8
Refund            | Returns          | manual    | Ines Calloway | Controller         | Inspect return    | 1 | 7
""",
    # The cost structure is empty, and nothing is offered to Research stations.
    "canvases": """
name               | customer_segments                      | key_activities                     | key_resources
Greenhouse sensing | Commercial growers + Research stations | Sensor design + Running the portal | Calibration lab + Climate data
""",
    # Subscriptions are 20% of the way with 75% of the time gone. Certification is overdue.
    "goals": """
name                        | type       | parent                 | owner           | start_value | current_value | target_value | unit          | start_date | due_date
Grow recurring revenue      | objective  |                        | Helena Marsh    |     |     |     |               | -270 | 90
Reach 600 subscriptions     | key_result | Grow recurring revenue | Gabriel Antunes | 200 | 280 | 600 | subscriptions | -270 | 90
Cut yearly churn to 4%      | key_result | Grow recurring revenue | Hana Kovar      | 9   | 5   | 4   | percent       | -270 | 90
Certify five sensor models  | objective  |                        | Marcus Oyelaran | 0   | 3   | 5   | models        | -200 | -20
""",
    "partners": """
name             | type     | critical | description
Brindle Circuits | supplier | yes      | Makes every circuit board.
Fernway Supply   | reseller | no       | Sells kits to growers abroad.
""",
    "channels": """
name         | type    | segments
Field sales  | direct  | Commercial growers
Online store | digital | Commercial growers + Research stations
""",
    "value_propositions": """
name                  | segments           | customer_need
Early frost warnings  | Commercial growers | Lose no crop to one cold night.
Lower heating bills   | Commercial growers | Heat only the bays that need it.
""",
    "customer_relationships": """
name                  | type         | segments
Named account manager | personal     | Commercial growers
Help centre           | self-service |
""",
    # Sensor kits bring 72% of revenue.
    "revenue_streams": """
name                 | status  | pricing_model | annual_revenue
Sensor kits          | active  | per unit      | 2160000
Portal subscriptions | active  | subscription  | 540000
Installation         | active  | day rate      | 300000
Climate data licence | planned | licence       | 400000
""",
    # Operations spent 18% more than its budget.
    "budgets": """
name      | department  | period | amount
Equipment | Engineering | last   | 60000
Parts     | Operations  | last   | 150000
Shipping  | Operations  | last   | 50000
Travel    | Sales       | last   | 20000
""",
    "actuals": """
name      | department  | period | amount
Equipment | Engineering | last   | 54000
Parts     | Operations  | last   | 187000
Shipping  | Operations  | last   | 49000
Travel    | Sales       | last   | 19500
""",
}
_RELIES_ON_A_PARTNER = {"Assemble kit": "Brindle Circuits", "Sensor kits": "Brindle Circuits"}

WEEKS_OF_HISTORY = 13

# What some fields were when the history began. Each moves evenly to its value in the tables.
_FIRST_VALUES = {
    "Priya Raman": ("allocated_hours", 32),
    "Tomas Weller": ("allocated_hours", 54),
    "Nora Halloran": ("allocated_hours", 49),
    "Calibrate sensors": ("wait_hours", 18),
    "Reach 600 subscriptions": ("current_value", 254),
    "Portal subscriptions": ("annual_revenue", 488000),
}


def sample_company(today: date | None = None) -> Records:
    """Its dates are set around `today`, so that its findings are the same on any day."""
    today = today or day_of(Clock())
    return {
        scope.name: _records(scope.model, _TABLES[scope.name], today) for scope in BUILT_IN_SCOPES
    }


async def load_sample(
    data: HistoricalOrgData, organization: str, today: date | None = None
) -> bool:
    """Store the sample with three months of weekly history, unless there is data already.

    Returns whether it did. The first import of other data replaces it all.
    """
    today = today or day_of(Clock())
    latest = sample_company(today)
    expected: Records = dict.fromkeys(_TABLES, ())
    for weeks in range(WEEKS_OF_HISTORY, -1, -1):
        records = {
            scope: tuple(_weeks_ago(record, weeks) for record in latest[scope]) for scope in latest
        }
        if await data.load(organization, BUILT_IN_SCOPES) != expected:
            return False
        await data.update(
            organization,
            BUILT_IN_SCOPES,
            partial(_unless_changed, expected, records),
            as_of=today - timedelta(weeks=weeks),
            is_sample=True,
        )
        expected = records
    return True


def is_untouched_sample(stored: Records) -> bool:
    """Whether these records are the sample, whichever release stored it on whichever day."""
    first = next(iter(stored.get("processes", ())), None)
    if not (
        isinstance(first, Process) and first.name == "Order fulfilment" and first.last_reviewed
    ):
        return False
    if not 2000 < first.last_reviewed.year < 2999:
        return False
    sample = sample_company(first.last_reviewed + timedelta(90))

    def values(records: Records, scope: str) -> list[dict[str, Any]]:
        return [each.model_dump(include=_columns(scope)) for each in records[scope]]

    held = {scope for scope in stored if stored[scope]}
    return held | {"budgets", "actuals"} == sample.keys() and all(
        values(stored, scope) == values(sample, scope) for scope in held
    )


def _columns(scope: str) -> set[str]:
    """Not `partners`, which the sample of release 0.1.0 lacks, nor a host's own."""
    model = next(each.model for each in BUILT_IN_SCOPES if each.name == scope)
    return model.model_fields.keys() - {"partners"}


def _unless_changed(expected: Records, new: Records, stored: Records) -> Records:
    return new if stored == expected else {}


def _weeks_ago(record: Record, weeks: int) -> Record:
    if record.name not in _FIRST_VALUES:
        return record
    field, first = _FIRST_VALUES[record.name]
    last = getattr(record, field)
    value = round(last + (first - last) * weeks / WEEKS_OF_HISTORY)
    return record.model_copy(update={field: float(value)})


def _records(model: type[Record], table: str, today: date) -> tuple[Record, ...]:
    header, *rows = (
        [cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()
    )

    def value(column: str, cell: str) -> Any:
        if model.model_fields[column].default == ():
            return cell.split("+")
        if model.model_fields[column].annotation == date | None:
            return today + timedelta(int(cell))
        if column == "period":
            return f"{today.replace(day=1) - timedelta(1):%Y-%m}"
        return cell

    records = [
        model(**{c: value(c, cell) for c, cell in zip(header, row, strict=True) if cell})
        for row in rows
    ]
    return tuple(map(_with_references, records))


def _with_references(record: Record) -> Record:
    if partner := _RELIES_ON_A_PARTNER.get(record.name):
        record = record.model_copy(update={"partners": (partner,)})
    if not isinstance(record, Activity):
        return record
    ids = tuple(Activity(name=name, process=record.process).id for name in record.depends_on)
    return record.model_copy(update={"depends_on": ids})
