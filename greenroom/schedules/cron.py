"""`Cron` finds the times that a cron expression names in a time zone."""

from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from greenroom.base.checks import check_fields
from greenroom.base.errors import InvalidInput

_NICKNAMES = MappingProxyType(
    {
        "@hourly": "0 * * * *",
        "@daily": "0 0 * * *",
        "@weekly": "0 0 * * 0",
        "@monthly": "0 0 1 * *",
        "@yearly": "0 0 1 1 *",
    }
)


@dataclass(frozen=True, slots=True)
class Cron:
    """This is a cron expression and an IANA time zone, as in `Cron("0 9 * * MON", "Asia/Tokyo")`.

    Clock changes follow Debian's cron. A time that the clocks skip falls just after the change, and
    one that they repeat counts once. With `*` for the hour or minute, it follows elapsed time.
    """

    expression: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        check_fields(self)
        self.after(0)

    def after(self, timestamp: float) -> float:
        """The first of its times that is later than this one."""
        expression = _NICKNAMES.get(self.expression.strip().lower(), self.expression)
        problem = "it needs five fields: minute, hour, day, month and weekday"
        if len(expression) <= 200 and len(expression.split()) == 5:
            problem = "it names no time"
            try:
                for moment in CronSim(expression, datetime.fromtimestamp(timestamp, self._zone())):
                    if moment.timestamp() > timestamp:
                        return moment.timestamp()
            except CronSimError as error:
                problem = str(error).lower()
        raise InvalidInput(
            f"{self.expression!r:.60} is not a cron expression such as '0 9 * * MON': {problem}"
        )

    def _zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidInput(
                f"{self.timezone!r:.60} is not a time zone, such as Europe/Berlin or UTC"
            ) from None
