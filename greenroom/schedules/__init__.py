"""Schedules start runs by cron expression and time zone."""

from greenroom.schedules.cron import Cron

__all__ = ["Cron"]
