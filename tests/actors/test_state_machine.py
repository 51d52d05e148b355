"""Whatever is done in whatever order, asks end, order holds and nothing outlives shutdown."""

import asyncio
import itertools
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from greenroom import (
    AgentDied,
    Emit,
    GreenroomError,
    MailboxFull,
    Monitor,
    Perform,
    Request,
    Runtime,
    Schedule,
    Spawn,
    Stop,
    Subscribe,
)
from greenroom.testing import VirtualClock, wait_until_idle
from tests.actors.support import Puppet, system_of


class Member(Puppet):
    mailbox_size = 6
    reply_timeout = None
    subscriptions = (Subscribe("my.news", lambda _: "news"),)


class YieldingJournal:
    def append(self, step):
        return asyncio.sleep(0)


class Actors(RuleBasedStateMachine):
    agents = Bundle("agents")

    def __init__(self):
        super().__init__()
        self.loop, self.clock = asyncio.new_event_loop(), VirtualClock()
        self.run = self.loop.run_until_complete
        self.loop_errors, self.refs, self.calls = [], [], []
        self.loop.set_exception_handler(lambda _, context: self.loop_errors.append(context))
        self.numbers = itertools.count()
        self.rt = self.run(Runtime(clock=self.clock).__aenter__())
        self.rt.bus.subscribe("agent.*", lambda _: asyncio.sleep(0))

    def send(self, agent, action):
        with suppress(AgentDied, MailboxFull):
            agent.tell(action)

    def call(self, coroutine):
        self.calls.append(self.loop.create_task(coroutine))

    @rule(
        target=agents,
        restart=st.sampled_from(["permanent", "transient", "temporary"]),
        reset=st.booleans(),
        journal=st.sampled_from([None, YieldingJournal()]),
    )
    def spawn(self, restart, reset, journal):
        spawning = self.rt.spawn(Member, restart=restart, reset_on_restart=reset, journal=journal)
        self.refs.append(self.run(spawning))
        return self.refs[-1]

    @rule(agent=agents, count=st.integers(1, 4))
    def tell(self, agent, count):
        for _ in range(count):
            self.send(agent, next(self.numbers))

    @rule(agent=agents, timeout=st.sampled_from([None, 0.01]))
    def ask(self, agent, timeout):
        async def ask():
            number = next(self.numbers)
            assert (await agent.ask(number, timeout=timeout)).state.seen[-1] == number

        self.call(ask())

    @rule(agent=agents)
    def ask_what_is_never_answered(self, agent):
        self.call(agent.ask(Request()))

    @rule(agent=agents)
    def crash(self, agent):
        self.send(agent, RuntimeError("boom"))

    @rule(agent=agents, other=agents, which=st.integers(0, 5))
    def direct(self, agent, other, which):
        directives = [
            Spawn(Member),
            Schedule(1, "tick"),
            Perform(self.clock.sleep, (1,)),
            Emit("my.news"),
            Monitor(other.id),
            Stop(),
        ]
        self.send(agent, [directives[which]])

    @rule(agent=agents, now=st.booleans())
    def stop(self, agent, now):
        self.call(agent.stop(now=now))

    @rule()
    def turn(self):
        self.run(asyncio.sleep(0))

    @rule(seconds=st.sampled_from([0, 0.1, 6]))
    def wait(self, seconds):
        self.run(self.clock.advance(seconds))

    @invariant()
    def order_holds_and_nothing_is_handled_twice(self):
        for ref in self.refs:
            numbers = [each for each in ref.state.seen if isinstance(each, int)]
            assert numbers == sorted(set(numbers))

    def teardown(self):
        try:
            self.run(self.rt.__aexit__(None, None, None))
            self.run(wait_until_idle())
            system = system_of(self.rt)
            assert not asyncio.all_tasks(self.loop)
            for call in self.calls:
                assert isinstance(call.exception(), GreenroomError | None)
            assert (system.agents, system.tasks, self.loop_errors) == ({}, set(), [])
            assert (self.clock.pending_timers, system.bus.topics.receiver_count) == (0, 0)
        finally:
            self.loop.close()


TestActors = Actors.TestCase
TestActors.settings = settings(
    max_examples=100, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
