"""The demo's agents and tools, kept short and plain enough for a model of 1.7B parameters."""

import sqlite3
from contextlib import closing
from pathlib import Path

from greenroom import Definition, ModelSettings, Tool, ToolError, tool

LEAD = "lead"
COUNTRY = "France"
QUESTION = f"Who is our best customer in {COUNTRY}?"

_BEST_CUSTOMER = """
    SELECT name, sum(amount) FROM sales JOIN customers ON customers.id = customer_id
    WHERE lower(country) = lower(?) GROUP BY name ORDER BY 2 DESC LIMIT 1
"""


def definitions(settings: ModelSettings | None) -> list[Definition]:
    return [
        Definition(
            name=LEAD,
            prompt="You answer questions by calling the task tool. "
            "Copy the user's question, word for word, into its prompt.",
            tools=["task(sales-analyst, price-clerk)"],
            settings=settings,
        ),
        Definition(
            name="sales-analyst",
            description="Knows about customers.",
            prompt="You answer questions about customers by calling a tool.",
            tools=["best_customer"],
            settings=settings,
        ),
        Definition(
            name="price-clerk",
            description="Knows the prices of products.",
            prompt="You answer questions about prices by calling a tool.",
            tools=["price_of"],
            settings=settings,
        ),
    ]


def tools(database: Path) -> list[Tool]:
    @tool(idempotent=True)
    def best_customer(country: str) -> str:
        """Find the best customer in a country."""
        return find_best_customer(database, country)

    @tool(idempotent=True)
    def price_of(product: str) -> str:
        """Find the price of a product."""
        prices = _query(database, "SELECT name, price FROM products")
        for name, price in prices:
            if name.lower() in product.lower():
                return f"{name} costs {price:.2f}."
        raise ToolError(f"The products are: {', '.join(name for name, _ in prices)}.")

    return [best_customer, price_of]


def find_best_customer(database: Path, country: str) -> str:
    for name, total in _query(database, _BEST_CUSTOMER, country.strip()):
        return f"The best customer in {country} is {name}, with sales of {total:.2f}."
    countries = _query(database, "SELECT country, count(*) FROM customers GROUP BY country")
    raise ToolError(f"The countries are: {', '.join(name for name, _ in countries)}.")


def _query(database: Path, sql: str, *values: str) -> list[tuple[str, float]]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql, values).fetchall()
