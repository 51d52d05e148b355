"""These are the names of the team's agents, and of the tools that run their queries."""

from types import MappingProxyType

LEAD = "bi-lead"
SQL_ANALYST = "sql-analyst"
EXCEL_ANALYST = "excel-analyst"
REPORT_AGENT = "report-agent"
VALIDATION_AGENT = "validation-agent"
SPECIALISTS = MappingProxyType(
    {
        "chart-agent": None,
        REPORT_AGENT: "write_report",
        VALIDATION_AGENT: "validate_data",
        "export-agent": "export_workbook",
    }
)
"""These agents work from results. Each is given with the tool that only it has."""

QUERY_TOOLS = MappingProxyType({SQL_ANALYST: "sql_execute", EXCEL_ANALYST: "artifact_reader"})
"""Each analyst's tool that takes a `sql` argument."""
