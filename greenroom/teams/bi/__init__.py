"""The BI team: ask a database or a spreadsheet, and get an answer and a chart."""

from greenroom.teams.bi.artifacts import Artifact, ArtifactStore
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.team import BiTeam

__all__ = ["Artifact", "ArtifactStore", "BiTeam", "Database"]
