"""Organizations for tests and benchmarks."""

from typing import Annotated

from greenroom.teams.org.data import (
    Activity,
    Function,
    Process,
    Record,
    Ref,
    Resource,
    Role,
    sample_company,
)


class Ticket(Record):
    """Support tickets."""

    owner: Annotated[str | None, Ref("resources")] = None
    age_days: int = 0


def large_company(people):
    """The sample's strategy, under generated people and processes that grow with `people`."""
    kinds = people // 20
    return {
        **sample_company(),
        "functions": [Function(name=f"Skill {n}") for n in range(kinds)],
        "roles": [Role(name=f"Role {n}", functions=[f"Skill {n}"]) for n in range(kinds)],
        "resources": [
            Resource(
                name=f"Person {n}",
                department=f"Department {n % 40}",
                reports_to=f"Person {(n - 1) // 9}" if n else None,
                roles=[f"Role {n % kinds}"],
                functions=[f"Skill {n % kinds}", f"Skill {(n + 1) % kinds}"],
                allocated_hours=80 if n == people - 1 else 30 + n % 15,
                annual_cost=50_000 + n,
            )
            for n in range(people)
        ],
        "processes": [Process(name=f"Process {n}", owner=f"Person {n}") for n in range(kinds)],
        "activities": [
            Activity(
                name=f"Step {step}",
                process=f"Process {n}",
                assigned_to=f"Person {n * 10 + step}",
                depends_on=[f"Process {n} / Step {step - 1}"] if step else [],
                work_hours=step + 1,
            )
            for n in range(kinds)
            for step in range(10)
        ],
        "goals": [],
    }
