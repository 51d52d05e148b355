"""This module renders the pages as HTML, under a strict content security policy."""

from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

PAGES = ("agents", "chat", "runs", "run", "runtime", "data")

POLICY = "; ".join(
    (
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
        # No string can be parsed as HTML, even by a mistake of ours.
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    )
)


class Pages:
    def __init__(self, **shared: Any) -> None:
        self._templates = Environment(
            loader=PackageLoader("greenroom.web.console"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(shared)

    def render(self, page: str, **values: Any) -> HTMLResponse:
        html = self._templates.get_template(f"{page}.html").render(page=page, **values)
        headers = {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"}
        return HTMLResponse(html, headers=headers)
