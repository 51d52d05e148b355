"""The sample is two years of an invented tea merchant's sales, the same every time."""

import os
import random
import sqlite3
import tempfile
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import NamedTuple

from greenroom import needs_extra

_PLACES = ("Amberwick", "Brindlemoor", "Corvane", "Dúnmarrow", "Elderquay", "Fennhollow")
_TRADES = ("Bakery", "Café", "Grocers", "Hotel")
_COUNTRIES = ("Canada", "France", "Germany", "Ireland", "Japan")
_PRODUCTS = (
    ("Breakfast blend", "Tea", "8.50"),
    ("Jasmine green", "Tea", "11.25"),
    ("Smoked oolong", "Tea", "16.90"),
    ("Chamomile", "Infusions", "6.40"),
    ("Ginger and lemon", "Infusions", "7.15"),
    ("Glass teapot", "Teaware", "29.99"),
    ("Steel strainer", "Teaware", "4.75"),
)
_SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT NOT NULL);
CREATE TABLE products (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL,
    price DECIMAL(10, 2) NOT NULL
);
CREATE TABLE sales (
    id INTEGER PRIMARY KEY, sold_on DATE NOT NULL,
    customer_id INTEGER NOT NULL, product_id INTEGER NOT NULL,
    quantity INTEGER NOT NULL, amount DECIMAL(10, 2) NOT NULL,
    FOREIGN KEY (customer_id) REFERENCES customers (id),
    FOREIGN KEY (product_id) REFERENCES products (id)
);
"""


class Customer(NamedTuple):
    """A customer is a business that buys from the merchant."""

    id: int
    name: str
    country: str


class Product(NamedTuple):
    """A product is something that the merchant sells, with the price of one."""

    id: int
    name: str
    category: str
    price: Decimal


class Sale(NamedTuple):
    """A sale is a quantity of one product that a customer bought on one day."""

    id: int
    sold_on: date
    customer: Customer
    product: Product
    quantity: int

    @property
    def amount(self) -> Decimal:
        return self.quantity * self.product.price


def sales() -> list[Sale]:
    chance = random.Random(7)
    customers = [
        Customer(number, " ".join(words), chance.choice(_COUNTRIES))
        for number, words in enumerate(product(_PLACES, _TRADES), 1)
    ]
    products = [
        Product(number, name, category, Decimal(price))
        for number, (name, category, price) in enumerate(_PRODUCTS, 1)
    ]
    appetites = [0.2 + chance.random() ** 3 for _ in customers]
    days = sorted(int(731 * chance.random() ** 0.8) for _ in range(1200))  # Trade grows.
    return [
        Sale(
            number,
            date(2024, 1, 1) + timedelta(day),
            chance.choices(customers, appetites)[0],
            chance.choice(products),
            chance.randint(1, 12),
        )
        for number, day in enumerate(days, 1)
    ]


def script() -> str:
    """SQL that makes `customers`, `products` and `sales` in SQLite, PostgreSQL or DuckDB."""
    sold = sales()
    tables: dict[str, list[tuple[object, ...]]] = {
        "customers": [*sorted({sale.customer for sale in sold})],
        "products": [*sorted({sale.product for sale in sold})],
        "sales": [
            (sale.id, sale.sold_on, sale.customer.id, sale.product.id, sale.quantity, sale.amount)
            for sale in sold
        ],
    }
    inserts = (
        f"INSERT INTO {table} VALUES\n" + ",\n".join(map(_values, rows)) + ";\n"
        for table, rows in tables.items()
    )
    return _SCHEMA + "".join(inserts)


def write_database(path: str | os.PathLike[str]) -> str:
    """Save the sales as a SQLite file, in place of any that is there, and return its URL."""
    target = Path(path).absolute()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"BEGIN; {script()} COMMIT;")
        draft.replace(target)
    return f"sqlite:///{target}"


def write_workbook(path: str | os.PathLike[str]) -> Path:
    """Save the same sales as an xlsx file with one sheet, `Sales`."""
    with needs_extra("bi"):
        import xlsxwriter  # type: ignore[import-untyped]

    header = ("Date", "Customer", "Country", "Product", "Category", "Quantity", "Amount")
    with xlsxwriter.Workbook(os.fspath(path), {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet("Sales")
        sheet.write_row(0, 0, header)
        for sale in sales():
            who = (sale.customer.name, sale.customer.country)
            what = (sale.product.name, sale.product.category)
            sheet.write_row(sale.id, 0, (sale.sold_on, *who, *what, sale.quantity, sale.amount))
        sheet.autofit()
    return Path(path)


def _values(row: tuple[object, ...]) -> str:
    texts = (f"'{value}'" if isinstance(value, str | date) else str(value) for value in row)
    return f"({', '.join(texts)})"
