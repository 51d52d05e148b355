"""The BI team answers questions about a database and spreadsheets, with charts and reports."""

from greenroom.teams.bi.artifacts import Artifact, ArtifactStore
from greenroom.teams.bi.database import Database
from greenroom.teams.bi.engines.reader import QueryExecutor
from greenroom.teams.bi.team import BiTeam

__all__ = ["Artifact", "ArtifactStore", "BiTeam", "Database", "QueryExecutor"]
