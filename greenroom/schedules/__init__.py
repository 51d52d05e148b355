"""Schedules start runs by cron expression and time zone, once across all processes."""

from greenroom.schedules.cron import Cron
from greenroom.schedules.info import ScheduleInfo
from greenroom.schedules.schedules import Schedules

__all__ = ["Cron", "ScheduleInfo", "Schedules"]
