"""These are the names of the team's agents, and of the tools that run their queries."""

from types import MappingProxyType

LEAD = "bi-lead"
SQL_ANALYST = "sql-analyst"
EXCEL_ANALYST = "excel-analyst"

QUERY_TOOLS = MappingProxyType({SQL_ANALYST: "sql_execute", EXCEL_ANALYST: "artifact_reader"})
"""Each analyst's tool that takes a `sql` argument."""
