"""Agno's default with a database saves a run only as it ends, so a crash loses its steps."""

from functools import partial

from benchmarks.peers.contestants import agno_agents

enter = partial(agno_agents.enter, checkpoint="runs")
