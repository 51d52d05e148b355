"""The BI team: ask a database or a spreadsheet, and get an answer and a chart."""
