"""Runs and durable agents shut down in the same steps, and share one grace."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from greenroom.base.clock import Clock

SHUTDOWN_GRACE = 5.0


class LeaseHolder(Protocol):
    """This is a part of a runtime that works on runs or agents under leases."""

    def hand_back(self) -> None:
        """Take no more work, and let go of each piece as soon as that loses nothing."""

    def interrupt(self) -> None:
        """Let go of all work now."""

    async def wait_until_released(self) -> None: ...


async def shut_down(holders: Sequence[LeaseHolder], clock: Clock, grace: float) -> None:
    for holder in holders:
        holder.hand_back()
    try:
        with suppress(TimeoutError):
            # In real time too, or a test that fails would hang here on its stopped clock.
            async with clock.timeout(grace), asyncio.timeout(grace):
                for holder in holders:
                    await holder.wait_until_released()
    finally:
        for holder in holders:
            holder.interrupt()
    for holder in holders:
        await holder.wait_until_released()
