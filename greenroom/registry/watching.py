"""This module reloads agents when their files change."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from greenroom.base.errors import LimitReached
from greenroom.base.extras import needs_extra
from greenroom.base.log import logger
from greenroom.registry.sources import LoadSummary, Source

with needs_extra("watch"):
    import watchfiles

_LOOK_UP_MS = 250
"""How soon a path that was loaded after the watch began is watched too."""


async def reload_on_change(
    sources: Callable[[], Sequence[Source]], reload: Callable[[], LoadSummary]
) -> None:
    while True:
        # A folder can go between being listed and being watched; the next round leaves it out.
        with suppress(FileNotFoundError):
            await _watch_until_folders_change(sources, reload)


async def _watch_until_folders_change(
    sources: Callable[[], Sequence[Source]], reload: Callable[[], LoadSummary]
) -> None:
    watched = _folders(sources())

    def matters(_: object, changed: str) -> bool:
        path = Path(changed)
        return path.suffix.lower() in (".md", ".markdown") or path in watched or path.is_dir()

    # Folder by folder, because a recursive watch does not follow links.
    batches = watchfiles.awatch(
        *filter(Path.is_dir, watched),
        watch_filter=matters,
        recursive=False,
        rust_timeout=_LOOK_UP_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    may_have_missed = True  # Whatever changed before the watch was in place.
    async with aclosing(batches):
        async for changes in batches:
            if changes or may_have_missed:
                await asyncio.to_thread(_reload_and_log, reload)
            may_have_missed = False
            # A folder that was replaced has the same name, and needs a new watch all the same.
            if _folders(sources()) != watched or any(Path(path) in watched for _, path in changes):
                return


def _folders(sources: Sequence[Source]) -> frozenset[Path]:
    return frozenset(folder for source in sources for folder in source.folders)


def _reload_and_log(reload: Callable[[], LoadSummary]) -> None:
    try:
        problems = [str(notice) for notice in reload().errors]
    except LimitReached as error:
        problems = [str(error)]
    for problem in problems:
        logger().warning("an agent was not reloaded", cause=problem)
