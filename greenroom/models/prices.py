"""Prices turn a reply's tokens into dollars."""

import asyncio
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from greenroom.base.budget import Dollars
from greenroom.base.checks import check
from greenroom.base.clock import Clock
from greenroom.base.results import Usage
from greenroom.models.model import ModelReply

_MILLION = 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """A price is what a model costs, in dollars for a million tokens.

    Runtime(prices={"our-model": Price(input=0.5, output=2, cached=0.05)})
    """

    input: Decimal | float
    output: Decimal | float
    cached: Decimal | float | None = None
    """For input that is read from the cache. It is the price of other input if left out."""
    cache_write: Decimal | float | None = None
    """For input that is written to the cache. It is the price of other input if left out."""

    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            given = self.input if given is None and field.default is None else given
            check(Dollars, **{field.name: given})
            object.__setattr__(self, field.name, Decimal(str(given)))

    def cost(self, usage: Usage) -> Decimal:
        rates: Any = self
        return _cost(usage, rates.input, rates.output, rates.cached, rates.cache_write)


class Prices:
    """These are the host's own prices, and behind them the data that genai-prices ships with."""

    def __init__(self, own: Mapping[str, Price], clock: Clock) -> None:
        self._own = dict(own)
        self._clock = clock
        self._find = lru_cache(maxsize=1024)(_find_listed)
        self._is_loaded = "genai_prices.data" in sys.modules

    async def add_cost(self, reply: ModelReply, asked: str | None, url: str = "") -> ModelReply:
        """Give a reply its cost, unless it has one or its price or tokens are not known."""
        usage = reply.usage
        if usage.cost is not None:
            return reply
        cost = None
        if own := self._own.get(reply.model) or self._own.get(asked or ""):
            cost = own.cost(usage) if usage.total_tokens or not (own.input or own.output) else None
        # A name such as "scripted" is no public model's, and the list takes 0.2 s to load.
        elif usage.total_tokens and (url.startswith("https") or not reply.model.isalpha()):
            if not self._is_loaded:
                await asyncio.to_thread(_find_listed, "", "")
                self._is_loaded = True
            if listed := self._find(reply.model, url) or self._find(asked or "", url):
                now = datetime.fromtimestamp(self._clock.now(), UTC)
                cost = _listed_cost(usage, vars(listed.get_prices(now)))
        return reply if cost is None else replace(reply, usage=replace(usage, cost=cost))


def _find_listed(model: str, url: str) -> Any:
    """A host that is not listed, such as a proxy, is taken to charge what the maker does."""
    from genai_prices.data_snapshot import get_snapshot

    # The snapshot's own look-up remembers every name, and tenants may choose the names.
    providers, name = get_snapshot().providers, model.lower().removeprefix("models/")
    hosts = [each for each in providers if re.match(each.api_pattern, url)]
    makers = [each for each in providers if each.model_match and each.model_match.is_match(name)]
    for provider in (hosts or makers)[:1]:
        return provider.find_model(name, all_providers=providers)
    return None


def _listed_cost(usage: Usage, listed: dict[str, Any]) -> Decimal | None:
    """This gives what `genai_prices.calc_price` does for the same counts, many times faster."""

    def rate(name: str, otherwise: Any = None) -> Any:
        price = listed.get(name)
        tiers = [tier for tier in getattr(price, "tiers", ()) if usage.input_tokens > tier.start]
        price = tiers[-1].price if tiers else getattr(price, "base", price)
        return otherwise if price is None else price

    read, written = rate("input_mtok"), rate("output_mtok")
    if read is None or written is None:
        return None
    cost = _cost(
        usage, read, written, rate("cache_read_mtok", read), rate("cache_write_mtok", read)
    )
    fee: Decimal = rate("requests_kcount", Decimal(0))
    return cost + fee / 1000


def _cost(usage: Usage, read: Decimal, written: Decimal, hit: Decimal, stored: Decimal) -> Decimal:
    fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    cached = usage.cached_tokens * hit + usage.cache_write_tokens * stored
    return (fresh * read + cached + usage.output_tokens * written) / _MILLION
