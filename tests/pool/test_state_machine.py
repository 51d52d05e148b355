"""Random histories of the manager's pure `cmd`, with its timers and replies played by the test."""

import itertools
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from greenroom.base.errors import Refused
from greenroom.directives.builtin import CancelSchedule, Reply, Schedule
from greenroom.pool import actions
from greenroom.pool.manager import PoolManager
from greenroom.pool.state import NAMES, new_pool
from greenroom.pool.status import status_of, summary_of
from greenroom.pool.update import PoolEvent

names = st.sampled_from([*NAMES[:5], "Nobody"])
tenants = st.sampled_from(["acme", "globex"])
sessions = st.sampled_from(["s1", "s2"])
workflows = st.sampled_from(["w1", "w2"])


class PoolMachine(RuleBasedStateMachine):
    @initialize(
        size=st.integers(1, 4), cooldown=st.sampled_from([0, 5]), cap=st.sampled_from([None, 1, 2])
    )
    def start(self, size, cooldown, cap):
        self.state = new_pool("p", size, cooldown, cap, max_waiting=6)
        self.now = 0.0
        self.ids = map(str, itertools.count())
        self.timers = {}
        self.every_timer = []
        self.unanswered = set()
        self.holds_announced = Counter()

    def send(self, action):
        action = action.evolve(at=self.now)
        if is_request := isinstance(action, actions.Allocate | actions.Watch):
            action = action.evolve(reply_to=next(self.ids))
        before = self.state.model_copy(deep=True)
        try:
            self.state, directives = PoolManager().cmd(self.state, action)
        except Refused:
            assert self.state == before
            return
        if is_request:
            self.unanswered.add(action.reply_to)
        for directive in directives:
            self.carry_out(directive)

    def carry_out(self, directive):
        match directive:
            case Schedule(delay, action, key=key):
                self.timers[key] = (self.now + delay, action)
                self.every_timer.append((self.now + delay, action))
            case CancelSchedule(key):
                self.timers.pop(key, None)
            case Reply(to=str(address)):
                self.unanswered.remove(address)  # A second answer raises.
            case PoolEvent("agent.allocated", moved, tenant):
                self.holds_announced[moved.name, tenant] += 1
            case PoolEvent("agent.released", moved, tenant):
                self.holds_announced[moved.name, tenant] -= 1

    def holds(self):
        return [hold for holds in self.state.held.values() for hold in holds]

    @rule(
        tenant=tenants,
        session=sessions,
        workflow=workflows,
        count=st.integers(0, 3),
        wait=st.sampled_from([(False, None), (True, None), (True, 0), (True, 3)]),
    )
    def allocate(self, tenant, session, workflow, count, wait):
        claim = actions.Claim(next(self.ids), tenant, session, workflow, "engineer")
        self.send(actions.Allocate(claim=claim, count=count, wait=wait[0], timeout=wait[1]))

    @precondition(lambda self: self.state.held)
    @rule(data=st.data())
    def delegate(self, data):
        parent = data.draw(st.sampled_from(self.holds())).claim
        if sum(hold.claim.ticket == parent.ticket for hold in self.holds()) == 1:
            ids = (next(self.ids), parent.tenant, parent.session, parent.workflow)
            claim = actions.Claim(*ids, "child", "task", parent.ticket)
            self.send(actions.Allocate(claim=claim, wait=True))
            self.send(actions.Watch(ticket=claim.ticket))

    @rule(name=names, tenant=tenants, workflow=workflows)
    def promote(self, name, tenant, workflow):
        self.send(actions.Promote(name=name, tenant=tenant, workflow=workflow, task="t"))

    @rule(chosen=st.lists(names, max_size=2), tenant=tenants)
    def release(self, chosen, tenant):
        self.send(actions.Release(names=chosen, tenant=tenant))

    @rule(tenant=tenants, session=sessions)
    def release_session(self, tenant, session):
        self.send(actions.ReleaseSession(tenant=tenant, session=session))

    @rule(name=names)
    def force_release(self, name):
        self.send(actions.ForceRelease(name=name))

    @rule(data=st.data())
    def withdraw(self, data):
        tickets = ["gone", *self.state.waiting, *(hold.claim.ticket for hold in self.holds())]
        self.send(actions.Withdraw(ticket=data.draw(st.sampled_from(tickets))))

    @rule(size=st.integers(1, 5))
    def resize(self, size):
        self.send(actions.Resize(size=size))

    @rule(seconds=st.sampled_from([1, 3, 5]), by_hand=st.booleans())
    def let_time_pass(self, seconds, by_hand):
        self.now += seconds
        if by_hand:
            self.send(actions.ProcessResting())
        for key, (due, action) in list(self.timers.items()):
            if due <= self.now and self.timers.get(key) == (due, action):
                del self.timers[key]
                self.send(action)

    @rule()
    def stale_timers_change_nothing(self):
        before = self.state
        for due, action in self.every_timer:
            if due <= self.now:
                self.send(action)
        assert self.state == before

    @invariant()
    def each_name_is_in_exactly_one_state(self):
        pool = self.state
        assert sorted([*pool.available, *pool.held, *pool.resting]) == sorted(set(pool.names))
        status, summary = status_of(pool, self.now, None), summary_of(pool)
        for state in ("available", "allocated", "busy", "resting"):
            column = getattr(status, state)
            assert len(column) == getattr(summary, state)
            assert set(column) == {w.name for w in status.workers.values() if w.state == state}

    @invariant()
    def every_rest_and_timed_wait_has_one_timer(self):
        waits = [f"wait:{ticket}" for ticket, r in self.state.waiting.items() if r.timeout]
        assert set(self.timers) == {*waits, *(f"rest:{name}" for name in self.state.resting)}

    @invariant()
    def no_request_is_forgotten(self):
        watchers = {hold.watcher for hold in self.holds()} - {None}
        assert self.unanswered == watchers | {r.reply_to for r in self.state.waiting.values()}

    @invariant()
    def signals_account_for_every_hold(self):
        held = self.state.held.items()
        expected = Counter((name, hold.claim.tenant) for name, holds in held for hold in holds)
        assert self.holds_announced == expected

    @invariant()
    def no_session_passes_its_cap_and_nobody_waits_in_vain(self):
        pool = self.state
        cap = pool.max_per_session or 99
        in_use = Counter((h[0].claim.tenant, h[0].claim.session) for h in pool.held.values())
        assert max(in_use.values(), default=0) <= cap
        queue = list(pool.waiting.values())
        allowed = [r for r in queue if in_use[r.claim.tenant, r.claim.session] + r.count <= cap]
        firsts = {r.claim.tenant: r for r in reversed(allowed)}.values()
        assert not allowed or any(r.count > len(pool.available) for r in firsts)
        assert pool.queues == {
            tenant: tuple(r.claim.ticket for r in queue if r.claim.tenant == tenant)
            for tenant in {r.claim.tenant for r in queue}
        }
        lenders = {holds[-1].claim.ticket for holds in pool.held.values()}
        assert not any(r.claim.parent in lenders for r in queue)


TestPool = PoolMachine.TestCase
TestPool.settings = settings(
    max_examples=80, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
