"""Headings say which scope a sheet holds, and which field a column holds."""

import re
from collections.abc import Collection, Iterable

from greenroom.teams.org.data.scopes import DataScope

_SYNONYMS = (
    ("name", "full_name", "employee_name"),
    ("id", "employee_id"),
    ("title", "job_title"),
    ("reports_to", "manager"),
    ("roles", "role"),
    ("functions", "function", "skills"),
    ("annual_cost", "salary"),
    ("assigned_to", "assignee"),
    ("segments", "segment", "customer_segments"),
    ("period", "month", "quarter", "year"),
    ("amount", "budget", "actual", "actuals", "spent"),
)
_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
_MONEY = re.compile(r"[A-Z]{3}|[A-Z]{0,2}[^\w\s%°]")


def normalize(heading: str) -> str:
    """Equal for "Reports to", "reports_to" and "reportsTo"."""
    return re.sub(r"[\W_]", "", heading.casefold())


def scope_named(heading: str, scopes: Iterable[DataScope]) -> DataScope | None:
    return next((scope for scope in scopes if normalize(heading) in _names(scope)), None)


def scope_within(file_stem: str, scopes: Collection[DataScope]) -> DataScope | None:
    """Downloads are called "Acme - Roles" or "roles (2)". Two scopes in a name settle nothing."""
    words = re.findall(r"[^\W\d_]+", file_stem.casefold())
    phrases = {"".join(words[at : at + size]) for at in range(len(words)) for size in (1, 2, 3)}
    found = [scope for scope in scopes if phrases & _names(scope)]
    if len(found) > 1:  # In "Staff budget" or "People (actual)", the last word only describes.
        found = [scope for scope in found if scope.name not in ("budgets", "actuals")]
    return found[0] if len(found) == 1 else None


def field_named(heading: str, fields: Collection[str], *, synonyms: bool) -> str | None:
    key = normalize(_UNIT.sub("", heading))
    for field in fields:
        others = [name for group in _SYNONYMS if synonyms and group[0] == field for name in group]
        if key in map(normalize, (field, *others)):
            return field
    return None


def foreign_unit(field: str, heading: str, unit: str | None) -> str | None:
    """A unit, in the cells or the heading, that changes the numbers, as in 120k or 3 days."""
    for written in filter(None, (unit, *_UNIT.findall(heading))):
        if field.endswith("_hours"):
            if written.casefold() not in ("h", "hr", "hrs", "hour", "hours"):
                return written
        elif not _MONEY.fullmatch(written):
            return written
    return None


def _names(scope: DataScope) -> set[str]:
    return set(map(normalize, (scope.name, scope.model.__name__, *scope.aliases)))
