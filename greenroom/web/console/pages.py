"""This module renders the pages as HTML, under a strict content security policy."""

from typing import Any, NamedTuple

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from greenroom.web.errors import describe, error_response


class Section(NamedTuple):
    """A section is one entry of the sidebar. Where it has several pages, they are its tabs."""

    title: str
    icon: str
    pages: tuple[str, ...]


SECTIONS = (
    Section("Agents", "people", ("agents", "memories")),
    Section("Chat", "chat", ("chat",)),
    Section("Alerts", "bell", ("alerts", "recommendations")),
    Section("Runs", "runs", ("runs", "usage", "schedules", "runtime")),
    Section("Data", "data", ("data", "records", "changes")),
)
PAGES = (*(page for section in SECTIONS for page in section.pages), "run")
ADMIN_PAGES = ("usage", "schedules", "runtime")
"""Members get no tab for these. It is the API that keeps their content from them."""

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


_ERROR_TITLES = {401: "Sign in first", 403: "You do not have access to this", 404: "Page not found"}


class Pages:
    """These are the console's templates, with the values that all of them share."""

    def __init__(self, **shared: Any) -> None:
        self._templates = Environment(
            loader=PackageLoader("greenroom.web.console"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(shared, sections=SECTIONS, admin_pages=ADMIN_PAGES)

    def render(self, page: str, **values: Any) -> HTMLResponse:
        html = self._templates.get_template(f"{page}.html").render(page=page, **values)
        headers = {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"}
        return HTMLResponse(html, headers=headers)

    def error(self, request: Request, error: Exception, *, to_root: str = "") -> Response:
        """Answer with a page if a browser is opening one, and otherwise as the API does."""
        if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
            return error_response(error)
        status, view = describe(error)
        reason = "there is nothing at this address" if status == 404 else view.message
        response = self.render(
            "error",
            title=_ERROR_TITLES.get(status, "This page cannot be shown"),
            reason=f"{reason[:1].upper()}{reason[1:].removesuffix('.')}.",
            static=f"{to_root}{self._templates.globals['static']}",
            home=to_root + PAGES[0],
        )
        response.status_code = status
        response.headers.update(getattr(error, "headers", None) or {})
        return response
