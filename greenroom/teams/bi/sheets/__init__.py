"""This package has the spreadsheet analyst's tool, `artifact_reader`."""

from greenroom.teams.bi.sheets.tool import sheet_tools

__all__ = ["sheet_tools"]
