"""This is what a model gives `write_report` for each section."""

from typing import Annotated

from pydantic import BaseModel, Field


class SectionRequest(BaseModel, extra="forbid"):
    """A section has a heading, and any of text, a table and a chart."""

    heading: str
    text: Annotated[
        str | None, Field(max_length=20_000, description="Paragraphs, lists and **bold**.")
    ] = None
    table: Annotated[str | None, Field(description="A handle, such as result-1.")] = None
    chart: Annotated[str | None, Field(description="A file that draw_chart saved.")] = None
