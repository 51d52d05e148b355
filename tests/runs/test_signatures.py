"""The blocking and cluster forms take the arguments of the async ones."""

from inspect import getmembers, iscoroutinefunction, isfunction, signature

import pytest

from greenroom import AgentRef, BlockingRuntime, Run, Runtime
from greenroom.cluster import ClusterRuntime
from greenroom.cluster.run import ClusterRun
from greenroom.durable.agents import DurableAgents
from greenroom.runs.sessions import Sessions
from greenroom.runtime.blocking import (
    BlockingAgentRef,
    BlockingDurableAgents,
    BlockingRun,
    BlockingSessions,
)

FORMS = [
    (Runtime, BlockingRuntime),
    (Runtime, ClusterRuntime),
    (Run, BlockingRun),
    (Run, ClusterRun),
    (AgentRef, BlockingAgentRef),
    (Sessions, BlockingSessions),
    (DurableAgents, BlockingDurableAgents),
]


def arguments(method):
    return [(each.name, each.kind, each.default) for each in signature(method).parameters.values()]


@pytest.mark.parametrize(("original", "form"), FORMS, ids=lambda kind: kind.__name__)
def test_each_form_has_every_coroutine_with_the_same_arguments(original, form):
    for name, method in getmembers(original, isfunction):
        if not name.startswith("_") and (iscoroutinefunction(method) or hasattr(form, name)):
            assert arguments(getattr(form, name)) == arguments(method), name


def test_a_cluster_run_can_do_all_that_a_run_can():
    assert ClusterRun.__abstractmethods__ == frozenset()
