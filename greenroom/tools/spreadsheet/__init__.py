"""This package reads CSV, TSV, xlsx, xls and ods files, as people save them, into typed rows.

with read_spreadsheet("staff.xlsx") as book:
    for sheet in book.sheets:
        for row in book.rows(sheet.name):
            print(sheet.name, row.line, row.values)
"""

from greenroom.tools.spreadsheet.book import Spreadsheet, read_spreadsheet
from greenroom.tools.spreadsheet.options import ReadOptions
from greenroom.tools.spreadsheet.profile import ColumnProfile, Profile
from greenroom.tools.spreadsheet.sheet import Ambiguous, Column, Row, Sheet, Value

__all__ = [
    "Ambiguous",
    "Column",
    "ColumnProfile",
    "Profile",
    "ReadOptions",
    "Row",
    "Sheet",
    "Spreadsheet",
    "Value",
    "read_spreadsheet",
]
