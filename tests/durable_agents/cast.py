"""The agents of these tests. The fixture store was written with them, so only add to them."""

from functools import partial

from greenroom import (
    Agent,
    CancelSchedule,
    Conflict,
    Reply,
    Request,
    RunAgent,
    Schedule,
    State,
    Stop,
    Tell,
)


class Notes(State):
    notes: tuple[str, ...] = ()

    def plus(self, note):
        return self.evolve(notes=(*self.notes, note))


class Note(State):
    text: str


class Open(State):
    pass


class Close(State):
    pass


class Remind(State):
    text: str
    delay: float | None
    key: str | None = None


class Pass(State):
    to: str
    text: str
    create: bool = True


class Consult(State):
    topic: str


class Question(Request):
    delay: float


class Answer(State):
    to: str


class Quit(State):
    pass


class Diary(Agent[Notes, Note | Open | Close | Remind | Pass | Consult | Question | Answer | Quit]):
    def cmd(self, state, action):
        match action:
            case Note(text="taken"):
                raise Conflict("that is taken")
            case Note():
                return state.plus(action.text), [Reply(len(state.notes) + 1)]
            case Remind(delay=None):
                return state, [CancelSchedule(action.key)]
            case Remind():
                return state, [Schedule(action.delay, Note(text=action.text), key=action.key)]
            case Pass():
                agent = "Diary" if action.create else None
                return state, [Tell(action.to, Note(text=action.text), agent=agent)]
            case Consult():
                then = partial(self.advised, action.topic)
                return state, [RunAgent("adviser", action.topic, then=then)]
            case Question():
                return state, [Schedule(action.delay, Answer(to=action.reply_to))]
            case Answer():
                return state, [Reply({"notes": state.notes}, to=action.to)]
            case Quit():
                return state, [Stop()]
        return state.plus(type(action).__name__), []

    def advised(self, topic, result):
        return Note(text=f"{topic}: {result.output or result.status}")

    def on_directive_failed(self, state, directive, error):
        return state.plus(f"{type(error).__name__}: {error}"), []


def diary(**attributes):
    """Another version of `Diary`, under the same name."""
    return type("Diary", (Diary,), attributes)


def scripted(script):
    """A `Diary` that answers each note in `script` with those directives."""

    def cmd(self, state, action):
        if isinstance(action, Note) and action.text in script:
            return state, script[action.text]
        return Diary.cmd(self, state, action)

    return diary(cmd=cmd)


def fragile(poison, **attributes):
    """A `Diary` that crashes on any note that is in `poison` at the time."""

    def cmd(self, state, action):
        if isinstance(action, Note) and action.text in poison:
            raise RuntimeError(f"choked on {action.text}")
        return Diary.cmd(self, state, action)

    return diary(cmd=cmd, **attributes)
