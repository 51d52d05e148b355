from decimal import Decimal

import pytest

from greenroom import InvalidInput, Message, ModelReply, Usage
from greenroom.models import Price
from greenroom.models.prices import Prices

USED = Usage(1, 1000, 100, cached_tokens=300, cache_write_tokens=200)


async def cost_of(clock, model, usage=USED, url="", asked=None, **own):
    reply = ModelReply(Message.assistant(""), model, usage)
    return (await Prices(own, clock).add_cost(reply, asked, url)).usage.cost


@pytest.mark.slow
@pytest.mark.parametrize("tokens", [1000, 900_000])
@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("gpt-4o-2024-08-06", "https://api.openai.com/v1"),
        ("claude-sonnet-4-5-20250929", "https://api.anthropic.com"),
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com"),
        ("deepseek-chat", "https://api.deepseek.com"),
        ("sonar", "https://api.perplexity.ai"),
    ],
)
async def test_a_listed_model_costs_what_genai_prices_says(clock, model, url, tokens):
    from datetime import UTC, datetime

    import genai_prices

    counts = {"input_tokens": tokens, "output_tokens": 100, "cache_write_tokens": 200}
    listed = genai_prices.calc_price(
        genai_prices.Usage(**counts, cache_read_tokens=300),
        model,
        provider_api_url=url,
        genai_request_timestamp=datetime.fromtimestamp(clock.now(), UTC),
    )
    usage = Usage(1, **counts, cached_tokens=300)
    assert await cost_of(clock, model, usage, url) == listed.total_price > 0


async def test_an_unknown_model_or_count_has_no_cost_rather_than_zero(clock):
    assert await cost_of(clock, "our-own-7b") is None
    assert await cost_of(clock, "gpt-4o", Usage(1)) is None
    assert await cost_of(clock, "m", Usage(1), m=Price(input=1, output=1)) is None


async def test_the_provider_comes_before_the_hosts_prices_and_those_before_the_list(clock):
    price = Price(input=2, output=10, cached=0.2)
    assert await cost_of(clock, "gpt-4o", asked="m", m=price) == Decimal("0.00246")
    assert await cost_of(clock, "m", Usage(1, 9, 9, cost=Decimal(7)), m=price) == 7
    assert await cost_of(clock, "m", Usage(1), m=Price(input=0, output=0)) == 0


def test_a_sum_has_a_cost_only_if_every_request_has_one():
    priced = Usage(1, 5, 5, cost=Decimal("0.1"))
    assert (Usage() + priced + Usage() + priced).cost == Decimal("0.2")
    total = priced.of_model("a") + Usage(1, 5, 5).of_model("b") + priced.of_model("a")
    assert (total.cost, total.by_model["a"].cost) == (None, Decimal("0.2"))


@pytest.mark.parametrize("amount", [-1, float("nan"), "3", None, Decimal("NaN")])
def test_a_senseless_price_is_refused(amount):
    with pytest.raises(InvalidInput, match="output"):
        Price(input=1, output=amount)
