"""A chart's source is the result that it was drawn from. It is noted beside the chart's file."""

from greenroom.teams.bi.artifacts import Artifact

_FILE = "source"


def note_source(chart: Artifact, handle: str) -> None:
    (chart.cache / _FILE).write_text(handle)


def handle_of_chart(chart: Artifact) -> str | None:
    """A chart that an older release drew has none."""
    file = chart.cache / _FILE
    return file.read_text() if file.exists() else None
