"""This check compares spending with budgets."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from greenroom.teams.org.context.findings import Finding, Severity, Snapshot, number
from greenroom.teams.org.data.cells import fold
from greenroom.teams.org.data.models import ActualSpend, BudgetLine, MoneyLine
from greenroom.teams.org.data.periods import day_after, enclosing_periods

_DAYS_OF_CONCERN = 90
"""Once a period has been over for this long, its overspend is only a figure."""


@dataclass(slots=True)
class Account:
    """This is one department's budget and spending in one period."""

    department: str
    period: str
    budgets: list[MoneyLine] = field(default_factory=list)
    actuals: list[MoneyLine] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{fold(self.department)}:{self.period}"


def accounts(org: Snapshot) -> list[Account]:
    """Each line counts in the longest period that its department uses and that holds it."""
    if not _has_built_in_models(org):
        return []
    lines = [*org.of(BudgetLine), *org.of(ActualSpend)]
    used = {(fold(line.department), line.period) for line in lines}
    found: dict[tuple[str, str], Account] = {}
    for line in lines:
        keys = ((fold(line.department), period) for period in enclosing_periods(line.period))
        key = next(each for each in keys if each in used)
        account = found.setdefault(key, Account(line.department, key[1]))
        (account.budgets if isinstance(line, BudgetLine) else account.actuals).append(line)
    return list(found.values())


def totals_by_name(lines: list[MoneyLine]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for line in lines:
        totals[fold(line.name)] += line.amount
    return totals


def overspend(org: Snapshot) -> Iterator[Finding]:
    for account in accounts(org):
        budget = round(sum(line.amount for line in account.budgets), 2)
        spent = round(sum(line.amount for line in account.actuals), 2)
        if spent <= budget:
            continue
        message = f"{account.department} spent {number(spent)} in {account.period}"
        share = round(spent / budget - 1, 9) if budget else 1
        severity: Severity = "critical" if share > org.thresholds.critical_overspend else "warning"
        if not account.budgets:
            message, severity = f"{message}, for which no budget is recorded.", "info"
        else:
            message += f" against a budget of {number(budget)}: {number(spent - budget)} over"
            message += f" ({share:.0%})." if budget else "."
        if (org.today - day_after(account.period)).days >= _DAYS_OF_CONCERN:
            severity = "info"
        yield Finding(account.department, message, severity, share, key=account.key)


def _has_built_in_models(org: Snapshot) -> bool:
    """A host's own `budgets` or `actuals` may have any columns."""
    wanted = {"budgets": BudgetLine, "actuals": ActualSpend}
    return all(issubclass(org.scopes[name].model, model) for name, model in wanted.items())
