"""Whatever the store and the processes do, accepted work ends, once and in order."""

import pytest

from greenroom.store.database.heartbeat import Heartbeat
from tests.simulation.scenario import simulate


@pytest.mark.parametrize("seed", range(10))
def test_a_seed_breaks_no_rule_and_replays_exactly(seed):
    assert simulate(seed) == simulate(seed)


@pytest.mark.parametrize("seed", [25, 526, 2162, 9467])
def test_a_seed_that_once_found_a_fault_breaks_no_rule(seed):
    assert simulate(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(10, 310, 100))
def test_many_seeds_break_no_rule(first):
    assert all(simulate(seed) for seed in range(first, first + 100))


@pytest.mark.slow
def test_the_sql_rows_break_no_rule_either():
    assert all(simulate(seed, sql=True) for seed in range(8))


@pytest.mark.slow
def test_the_simulation_finds_an_owner_that_does_not_check_its_lease(monkeypatch):
    monkeypatch.setattr(Heartbeat, "has_kept", lambda *_: True)
    with pytest.raises(AssertionError, match=r"asked for again|replaced owner|had a result"):
        all(simulate(seed) for seed in range(400))
