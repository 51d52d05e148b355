"""This module writes a report as one HTML file, which loads nothing else and runs no script."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment

from greenroom.teams.bi import formatting
from greenroom.teams.bi.reports.content import Report

_TEMPLATE = Path(__file__).with_name("report.html")


def to_html(report: Report) -> bytes:
    template = Environment(autoescape=True, trim_blocks=True).from_string(_TEMPLATE.read_text())
    return template.render(report=report, colours=formatting, base64=b64encode).encode()
