"""These are the runs' rows in a database. `RunRows` says what each method promises."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from operator import attrgetter
from typing import Any

from sqlalchemy import (
    Connection,
    Row,
    bindparam,
    case,
    delete,
    exists,
    false,
    func,
    insert,
    select,
    true,
    update,
)

from greenroom.base.limiter import Resource
from greenroom.base.results import Pause, Usage
from greenroom.llm.facts import Entry, MessageReceived, PauseAnswered, RunFinished, RunWaiting
from greenroom.models.events import ModelRetry
from greenroom.models.messages import Message
from greenroom.store.database.bulk import execute_values, in_chunks, insert_sql, marks, update_sql
from greenroom.store.database.heartbeat import Heartbeat, is_unowned, owners
from greenroom.store.records import (
    ACTIVE,
    DAY,
    Addressed,
    Lease,
    RunInfo,
    RunStatus,
    SessionChange,
    SessionInfo,
    Spending,
    StorePolicy,
    UsageKey,
)
from greenroom.store.runs import files, usage
from greenroom.store.runs.codec import decode, decode_fact, encode
from greenroom.store.runs.histories import CachedHistory, HistoryCache
from greenroom.store.runs.rows import HeldLeases, RunFilter, RunRow, SessionKey
from greenroom.store.runs.tables import entries, inbox, pauses, runs, sessions, spending, turns

PRUNED_AT_ONCE = 200
"""So that the lock is never held for long."""
_MAX_INTEGER = 2**63 - 1

# Statements on a run's path are built once, since building costs more than executing.
_COLUMNS = tuple(field.name for field in fields(RunRow))
_ADDED, _CHANGING = _COLUMNS[:-1], _COLUMNS[3:-1]
_FIXED = ("agent", "created_at", "idempotency_key")
_RUNS = f"SELECT {', '.join(_COLUMNS)} FROM {runs.name} WHERE id IN "
_LOCKING = " ORDER BY number FOR NO KEY UPDATE"  # In one order, so that processes cannot deadlock.
_ADD_RUNS = f"{insert_sql(runs, (*_ADDED, *_FIXED, 'details', 'requires'))} RETURNING id, number"
_SAVE_RUNS = update_sql(runs, _CHANGING)
_ADD_ENTRIES = insert_sql(entries, entries.c.keys())
_UPDATE_RUN = update(runs).where(runs.c.number == bindparam("row"))
_last = entries.alias()
_RETRY = (
    select(case((_last.c.type == ModelRetry.signal_type, _last.c.fact)))
    .where(_last.c.run == runs.c.number, runs.c.result_entry.is_(None))
    .order_by(_last.c.sequence.desc())
    .limit(1)
)
_INFOS = select(runs, entries.c.fact, _RETRY.label("retry")).outerjoin(
    entries, (entries.c.run == runs.c.number) & (entries.c.sequence == runs.c.result_entry)
)
_OF_TENANT = _INFOS.where(runs.c.tenant == bindparam("tenant"))
_BY_ID = _OF_TENANT.where(runs.c.id == bindparam("id"))
_BY_KEY = _OF_TENANT.where(runs.c.idempotency_key == bindparam("key"))
_ENTRIES = (
    select(entries)
    .where(entries.c.run == bindparam("run"), entries.c.sequence > bindparam("after"))
    .order_by(entries.c.sequence)
)

_other = runs.alias()
_IS_ACTIVE = runs.c.result_entry.is_(None)
_IS_BEHIND_WAITING = (
    (runs.c.status == "queued")
    & (runs.c.is_cancelled == false())
    & exists().where(
        _other.c.session == runs.c.session,
        _other.c.tenant == runs.c.tenant,
        _other.c.ended_at.is_(None),
        _other.c.status == "waiting",
    )
)
_IS_MINE = _IS_ACTIVE & (runs.c.owner == bindparam("me"))
_HELD = select(*runs.c["id", "tenant", "epoch", "is_cancelled", "has_input"]).where(_IS_MINE)
_IS_UNOWNED = _IS_ACTIVE & is_unowned(runs.c.owner) & ~_IS_BEHIND_WAITING
_VERSIONS = select(
    *runs.c["id", "status", "epoch"],
    _IS_UNOWNED,
    select(func.max(entries.c.sequence)).where(entries.c.run == runs.c.number).scalar_subquery(),
).where(runs.c.id.in_(bindparam("ids")))
_REQUIRES = func.coalesce(runs.c.requires, "[]")
_REQUIREMENTS = select(runs.c.requires).where(_IS_UNOWNED).distinct()
_UNOWNED = select(*runs.c[_COLUMNS]).where(_IS_UNOWNED, _REQUIRES.in_(bindparam("requirements")))
_IS_OPEN = pauses.c.is_open == true()
_EXPIRED = (
    select(runs.c.id, pauses.c.id)
    .join_from(pauses, runs)
    .where(_IS_OPEN, pauses.c.expires_at <= bindparam("now"))
)

_QUEUE = select(*runs.c["number", "id", "status"]).where(
    runs.c.session == bindparam("session"),
    runs.c.tenant == bindparam("whose"),
    runs.c.ended_at.is_(None),
)
_FIRSTS = select(*runs.c["tenant", "session", "id", "status"]).where(
    runs.c.number.in_(
        select(func.min(_other.c.number))
        .where(_other.c.session.in_(bindparam("sessions")), _other.c.ended_at.is_(None))
        .where(_other.c.tenant.in_(bindparam("tenants")))
        .group_by(_other.c.session, _other.c.tenant)
    )
)
_IS_SESSION = (sessions.c.tenant == bindparam("whose")) & (sessions.c.name == bindparam("session"))
_IS_STALE = sessions.c.used_at <= bindparam("stale")
_HAS_EXPIRED = _IS_STALE & ~exists().where(
    runs.c.session == sessions.c.name, runs.c.tenant == sessions.c.tenant, runs.c.ended_at.is_(None)
)
_OWN_TURNS = select(turns.c.run).join_from(turns, sessions).where(_IS_SESSION).order_by(turns.c.run)
_IS_COMPACTED = turns.c.context.is_not(None)
_LAST_COMPACTED = _OWN_TURNS.where(_IS_COMPACTED, turns.c.run >= bindparam("since"))
_LAST_COMPACTED = _LAST_COMPACTED.order_by(None).order_by(turns.c.run.desc()).limit(1)
_HISTORY = (
    _OWN_TURNS.add_columns(
        func.coalesce(turns.c.context, turns.c.messages).label("messages"),
        _IS_COMPACTED.label("is_compacted"),
        _other.c.id,
    )
    .outerjoin(_other, _other.c.number == turns.c.run)
    .where(
        turns.c.run
        >= func.coalesce(_LAST_COMPACTED.correlate(None).scalar_subquery(), bindparam("since"))
    )
)
"""The turns from `since` on, but none that a later one's context stands in for."""
_TURNS = select(func.count()).select_from(turns.join(sessions)).where(_IS_SESSION)
_LIVE_HISTORY = _HISTORY.where(~_HAS_EXPIRED)
_TOUCH = update(sessions).where(_IS_SESSION).returning(sessions.c.number)
_TOUCH_IF_FRESH = _TOUCH.where(~_IS_STALE)
_DELETE_SESSION = delete(sessions).where(_IS_SESSION)
_ADD_SESSION, _ADD_TURN = insert(sessions), insert(turns)

_THEIRS = spending.c.tenant == bindparam("whose")
_FORGET = delete(spending).where(_THEIRS, spending.c.at <= bindparam("since"))
_TOTALS = (
    select(spending.c.resource, func.sum(spending.c.amount)).where(_THEIRS).group_by("resource")
)
_RAISE = (
    update(spending)
    .where(_THEIRS, spending.c.at == bindparam("time"), spending.c.resource == bindparam("kind"))
    .values(amount=spending.c.amount + bindparam("more"))
)


@dataclass(frozen=True, slots=True)
class Details:
    """This is what is kept of a run besides its columns."""

    metadata: Mapping[str, Any]
    requires: tuple[str, ...]
    prompt: str = ""


class SqlRunRows:
    """This is one transaction, which costs few statements however many writes it carries.

    The runs in `locked` are read at the start, changed in memory, and written by `flush`.
    """

    def __init__(
        self,
        connection: Connection,
        heartbeat: Heartbeat,
        locked: Collection[str] | None,
        *,
        histories: HistoryCache,
    ) -> None:
        self._histories = histories
        self._connection, self._heartbeat = connection, heartbeat
        self._execute, self._is_read = connection.execute, locked is None
        self._runs = self._read_runs(tuple(locked)) if locked else {}
        self._added: dict[RunRow, tuple[Any, ...]] = {}
        self._changed: set[RunRow] = set()
        self._entries: list[tuple[RunRow, tuple[Any, ...]]] = []
        self._files: list[tuple[RunRow, dict[str, bytes]]] = []
        self._usage: dict[UsageKey, Usage] = {}
        self._sessions: dict[SessionKey, int | None] = {}
        self._spent: dict[str, tuple[float, Counter[Resource]]] = {}

    def flush(self) -> None:
        self._flush_runs()
        added = [(run.number, *columns) for run, columns in self._entries]
        execute_values(self._connection, _ADD_ENTRIES, added)
        for run, found in self._files:
            self.require(run, files.REQUIREMENT)
            files.save(self._connection, run.tenant, found, run=run.number)
        usage.add(self._connection, self._heartbeat.owner, self._usage)
        self._entries, self._files, self._usage = [], [], {}

    def _flush_runs(self) -> None:
        """Let the statements that follow see the runs as they now are."""
        if self._added:
            rows = [attrgetter(*_ADDED)(run) + more for run, more in self._added.items()]
            for run_id, number in execute_values(self._connection, _ADD_RUNS, rows):
                self._runs[run_id].number = number
        if self._changed:
            rows = list(map(attrgetter("number", *_CHANGING), self._changed))
            execute_values(self._connection, _SAVE_RUNS, rows)
        self._added, self._changed = {}, set()

    def _read_runs(self, ids: tuple[str, ...]) -> dict[str, RunRow]:
        must_lock = not self._is_read and self._connection.dialect.name != "sqlite"
        query = _RUNS + marks(self._connection, len(ids)) + (_LOCKING if must_lock else "")
        return {row[0]: RunRow(*row) for row in self._connection.exec_driver_sql(query, ids).all()}

    # Runs and their entries.

    def run(self, run_id: str) -> RunRow | None:
        return (self._read_runs((run_id,)) if self._is_read else self._runs).get(run_id)

    def add_run(self, run: RunRow, info: RunInfo, first: Entry) -> None:
        details = encode(Details, Details(info.metadata, info.requires, info.prompt))
        self.add_entry(run, first)
        self._runs[run.id] = run
        self._added[run] = (*attrgetter(*_FIXED)(info), details, json.dumps(info.requires))

    def save(self, run: RunRow) -> None:
        self._changed.add(run)

    def require(self, run: RunRow, requirement: str) -> None:
        self._flush_runs()
        stored = select(runs.c.details).where(runs.c.number == run.number)
        details = decode(Details, self._execute(stored).scalar_one())
        if requirement not in details.requires:
            details = replace(details, requires=(*details.requires, requirement))
            changed = {
                "details": encode(Details, details),
                "requires": json.dumps(details.requires),
            }
            self._execute(_UPDATE_RUN, {"row": run.number, **changed})

    def info(self, tenant: str, run_id: str) -> RunInfo | None:
        row = self._execute(_BY_ID, {"tenant": tenant, "id": run_id}).first()
        return None if row is None else _info(row)

    def info_by_key(self, tenant: str, idempotency_key: str) -> RunInfo | None:
        self.flush()
        row = self._execute(_BY_KEY, {"tenant": tenant, "key": idempotency_key}).first()
        return None if row is None else _info(row)

    def list_runs(self, wanted: RunFilter) -> Sequence[RunInfo]:
        mine = [] if wanted.tenant is None else [runs.c.tenant == wanted.tenant]
        query = _INFOS.order_by(runs.c.number.desc())
        numbers = select(runs.c.number).correlate(None)
        if wanted.statuses:
            query = query.where(runs.c.status.in_(wanted.statuses))
            if set(wanted.statuses) <= set(ACTIVE):  # The same runs, in the terms of an index.
                query = query.where(runs.c.number.in_(numbers.where(_IS_ACTIVE)))
        if wanted.session is None:
            query = query.where(*mine)
        else:
            # Apart, or SQLite walks all the tenant's runs to save itself a sort.
            theirs = numbers.where(runs.c.session == wanted.session, *mine)
            query = query.where(runs.c.number.in_(theirs))
        if wanted.before is not None:
            last = self._connection.scalar(numbers.where(runs.c.id == wanted.before, *mine))
            query = query.where(runs.c.number < (last or 0))
        if wanted.limit is not None:
            query = query.limit(min(wanted.limit, _MAX_INTEGER))
        return [_info(row) for row in self._execute(query)]

    def add_entry(self, run: RunRow, entry: Entry) -> None:
        fact, stored = entry.fact, encode(type(entry.fact), entry.fact)
        if not isinstance(fact, RunFinished | RunWaiting):  # A list of runs reads those by a join.
            stored, found = files.take_out(stored)
            self._files += [(run, found)] if found else []
        columns = (entry.sequence, entry.timestamp, entry.agent_path, fact.signal_type, stored)
        self._entries.append((run, columns))

    def entries(self, run: RunRow, after: int) -> Sequence[Entry]:
        place = {"run": run.number, "after": max(-1, min(after, _MAX_INTEGER))}
        rows = self._execute(_ENTRIES, place).all()
        texts = self._with_files(run.tenant, [row.fact for row in rows])
        return [
            Entry(row.sequence, row.timestamp, row.agent_path, decode_fact(row.type, text))
            for row, text in zip(rows, texts, strict=True)
        ]

    def _with_files(self, tenant: str, texts: list[str]) -> Iterator[str]:
        """Read the files that stored JSON refers to now, and put them back as it is iterated."""
        found = files.load(self._connection, tenant, texts)
        return (files.put_back(text, found) for text in texts)

    def versions(self, run_ids: Sequence[str]) -> Mapping[str, object]:
        given = self._as_seen_by(self._heartbeat.owner)
        found = (self._execute(_VERSIONS, {**given, "ids": ids}) for ids in in_chunks(run_ids))
        return {id: version for rows in found for id, *version in rows}

    # Owners.

    def is_alive(self, owner: str) -> bool:
        return self._heartbeat.is_alive(self._connection, owner)

    def held(self, owner: str) -> HeldLeases:
        return {Lease(*row[:3]): row[3:] for row in self._execute(_HELD, {"me": owner})}

    def unowned_requirements(self, me: str) -> Collection[tuple[str, ...]]:
        found = self._connection.scalars(_REQUIREMENTS, self._as_seen_by(me))
        return {tuple(json.loads(each or "[]")) for each in found}

    def unowned(self, me: str, requirements: Collection[tuple[str, ...]]) -> Sequence[RunRow]:
        given = {**self._as_seen_by(me), "requirements": list(map(json.dumps, requirements))}
        found = (RunRow(*row) for row in self._execute(_UNOWNED, given))
        return sorted(found, key=lambda run: run.number)

    def _as_seen_by(self, me: str) -> dict[str, Any]:
        return {"me": me, "agreed": self._heartbeat.now(self._connection)}

    def delete_active(self, tenant: str) -> None:
        self.flush()
        self._execute(delete(runs).where(_IS_ACTIVE, runs.c.tenant == tenant))
        self._runs = {
            id: run for id, run in self._runs.items() if run.tenant != tenant or run.result_entry
        }

    def retire(self) -> None:
        """Hand back all that this process holds."""
        self._flush_runs()
        self._execute(
            update(runs).where(_IS_MINE).values(owner=None), {"me": self._heartbeat.owner}
        )
        self._heartbeat.retire(self._connection)

    # Pauses.

    def add_pause(self, run: RunRow, pause: Pause, *, is_open: bool) -> None:
        self._flush_runs()
        row = {"run": run.number, "id": pause.id, "expires_at": pause.expires_at}
        self._execute(insert(pauses), {**row, "pause": encode(Pause, pause), "is_open": is_open})

    def pause(self, run: RunRow, pause_id: str) -> tuple[Pause, bool] | None:
        query = select(pauses).where(pauses.c.run == run.number, pauses.c.id == pause_id)
        row = self._execute(query).first()
        return None if row is None else (decode(Pause, row.pause), row.is_open)

    def close_pause(self, run: RunRow, pause_id: str, answer: PauseAnswered | None) -> None:
        closing = update(pauses).where(pauses.c.run == run.number, pauses.c.id == pause_id)
        self._execute(
            closing.values(is_open=False, answer=answer and encode(PauseAnswered, answer))
        )

    def close_pauses(self, run: RunRow) -> None:
        self._execute(update(pauses).where(pauses.c.run == run.number).values(is_open=False))

    def answers(self, run: RunRow) -> Sequence[PauseAnswered]:
        query = select(pauses.c.answer).where(pauses.c.run == run.number)
        query = query.where(pauses.c.answer.is_not(None)).order_by(pauses.c.number)
        return [decode(PauseAnswered, each) for each in self._connection.scalars(query)]

    def open_pauses(self, tenant: str, run_id: str | None) -> Sequence[Pause]:
        query = select(pauses.c.number, pauses.c.pause).join(runs)
        query = query.where(_IS_OPEN, runs.c.tenant == tenant)
        if run_id is not None:
            query = query.where(runs.c.id == run_id)
        return [decode(Pause, pause) for _, pause in sorted(self._execute(query))]

    def expired_pauses(self, now: float) -> Sequence[tuple[str, str]]:
        return [(run, pause) for run, pause in self._execute(_EXPIRED, {"now": now})]

    # Messages.

    def add_message(self, run: RunRow, agent_path: str | None, fact: MessageReceived) -> None:
        self._flush_runs()
        row = {"run": run.number, "id": fact.id, "agent_path": agent_path}
        self._execute(insert(inbox), {**row, "message": encode(MessageReceived, fact)})

    def has_message(self, run: RunRow, id: str) -> bool:
        query = select(inbox.c.number).where(inbox.c.run == run.number, inbox.c.id == id)
        return self._execute(query).first() is not None

    def clear_message(self, run: RunRow, id: str) -> None:
        clearing = update(inbox).where(inbox.c.run == run.number, inbox.c.id == id)
        self._execute(clearing.values(message=None))

    def messages(self, run: RunRow) -> Sequence[Addressed]:
        query = select(inbox).where(inbox.c.run == run.number, inbox.c.message.is_not(None))
        found = self._execute(query.order_by(inbox.c.number))
        return [(row.agent_path, decode(MessageReceived, row.message)) for row in found]

    def run_with_message(self, session: SessionKey, id: str) -> str | None:
        query = select(runs.c.id).join_from(inbox, runs).where(inbox.c.id == id)
        query = query.where(runs.c.tenant == session[0], runs.c.session == session[1])
        run_id: str | None = self._connection.scalar(query)
        return run_id

    # Sessions.

    def queue(self, session: SessionKey) -> Sequence[tuple[str, RunStatus]]:
        self._flush_runs()
        # Sorted here, or SQLite may choose to walk all the tenant's runs in order.
        return [(run.id, run.status) for run in sorted(self._execute(_QUEUE, _named(session)))]

    def first_in_sessions(
        self, sessions: Sequence[SessionKey]
    ) -> Mapping[SessionKey, tuple[str, RunStatus]]:
        firsts = {}
        for some in in_chunks(sessions):
            tenants, names = (list(set(each)) for each in zip(*some, strict=True))
            for run in self._execute(_FIRSTS, {"tenants": tenants, "sessions": names}):
                firsts[run.tenant, run.session] = run.id, run.status
        return {session: firsts[session] for session in sessions if session in firsts}

    def touch_session(self, session: SessionKey, now: float, stale: float | None = None) -> bool:
        touch, given = _TOUCH, {**_named(session), "used_at": now}
        if stale is not None:
            touch, given["stale"] = _TOUCH_IF_FRESH, stale
        self._sessions[session] = self._connection.scalar(touch, given)
        return self._sessions[session] is not None

    def reset_session(self, session: SessionKey, now: float) -> None:
        self._execute(_DELETE_SESSION, _named(session))
        self._execute(_ADD_SESSION, {"tenant": session[0], "name": session[1], "used_at": now})

    def add_turn(self, session: SessionKey, run: RunRow, change: SessionChange) -> None:
        number = self._sessions[session]

        def stored(messages: Sequence[Message]) -> str:
            text, found = files.take_out(encode(tuple[Message, ...], tuple(messages)))
            files.save(self._connection, run.tenant, found, session=number)
            return text

        turn = {"run": run.number, "messages": stored(change.messages)}
        if change.context is not None:
            turn["context"] = stored(change.context)
        self._execute(_ADD_TURN, {"session": number, **turn})

    def drop_turn(self, session: SessionKey, run_id: str) -> None:
        of_session = select(sessions.c.number).where(_IS_SESSION).scalar_subquery()
        of_run = select(runs.c.number).where(runs.c.id == run_id).scalar_subquery()
        dropping = delete(turns).where(turns.c.session == of_session, turns.c.run == of_run)
        self._execute(dropping, _named(session))

    def whole_history(self, session: SessionKey, stale: float) -> Iterable[Message]:
        query = _OWN_TURNS.add_columns(turns.c.messages).where(~_HAS_EXPIRED)
        stored = self._execute(query, {**_named(session), "stale": stale}).all()
        texts = self._with_files(session[0], [turn.messages for turn in stored])
        return (each for text in texts for each in decode(tuple[Message, ...], text))

    def list_sessions(
        self, tenant: str, prefix: str, after: str, limit: int, stale: float
    ) -> Sequence[SessionInfo]:
        name = sessions.c.name
        count = select(func.count()).where(turns.c.session == sessions.c.number).scalar_subquery()
        query = select(name, count, sessions.c.used_at).where(sessions.c.tenant == tenant)
        # Not LIKE, which ignores letter case on SQLite.
        query = query.where(name > after, func.substr(name, 1, len(prefix)) == prefix)
        page = query.where(~_HAS_EXPIRED).order_by(name).limit(limit)
        return [SessionInfo(*row) for row in self._execute(page, {"stale": stale})]

    def truncate_session(self, session: SessionKey, keep: int) -> None:
        stored = self._execute(_OWN_TURNS.add_columns(turns.c.session), _named(session)).all()
        for run, number in stored[keep:][:1]:
            self._execute(delete(turns).where(turns.c.session == number, turns.c.run >= run))

    def delete_session(self, session: SessionKey) -> None:
        self.flush()
        self._execute(_DELETE_SESSION, _named(session))
        self._execute(delete(runs).filter_by(tenant=session[0], session=session[1]))
        files.delete_unused(self._connection, None, session[0])
        self._runs = {id: r for id, r in self._runs.items() if (r.tenant, r.session) != session}

    def history(self, session: SessionKey, stale: float | None = None) -> Iterable[Message]:
        query, known = _HISTORY if stale is None else _LIVE_HISTORY, self._histories.get(session)
        given = {**_named(session), "stale": stale}
        stored = self._execute(query, {**given, "since": known.last_run}).all()
        if known.turns:
            # A turn never changes, so the cache holds if none has gone or come before its last.
            is_same = bool(stored) and stored[0].id == known.last_run_id
            if is_same and self._connection.scalar(_TURNS, given) == known.turns + len(stored) - 1:
                return self._decoded(session, known, stored[1:])
            known = CachedHistory()
            stored = self._execute(query, {**given, "since": known.last_run}).all()
        if stored and stored[0].is_compacted:
            known = CachedHistory(turns=self._execute(_TURNS, given).scalar_one() - len(stored))
        return self._decoded(session, known, stored)

    def _decoded(
        self, session: SessionKey, known: CachedHistory, later: Sequence[Any]
    ) -> Iterator[Message]:
        texts = self._with_files(session[0], [turn.messages for turn in later])
        return chain.from_iterable(self._cached(session, known, later, texts))

    def _cached(
        self, session: SessionKey, known: CachedHistory, later: Sequence[Any], texts: Iterable[str]
    ) -> Iterator[Sequence[Message]]:
        """The body runs on the event loop, once the transaction has ended well."""
        if later:
            texts = list(texts)
            added = (each for text in texts for each in decode(tuple[Message, ...], text))
            known = CachedHistory(
                (*known.messages, *added),
                known.turns + len(later),
                known.characters + sum(map(len, texts)),
                later[-1].run,
                later[-1].id,
            )
        self._histories.put(session, known)
        yield known.messages

    # Spending. The caller holds the tenant's lock.

    def spent(self, tenant: str, since: float) -> Mapping[Resource, float]:
        if tenant not in self._spent or self._spent[tenant][0] != since:
            self._execute(_FORGET, {"whose": tenant, "since": since})
            totals: Any = self._execute(_TOTALS, {"whose": tenant}).all()
            self._spent[tenant] = since, Counter(dict(totals))
        return self._spent[tenant][1]

    def add_spending(self, tenant: str, at: float, resource: Resource, amount: float) -> None:
        self._spent[tenant][1].update({resource: amount})
        more = {"whose": tenant, "time": at, "kind": resource, "more": amount}
        if not self._execute(_RAISE, more).rowcount:
            row = {"tenant": tenant, "at": at, "resource": resource, "amount": amount}
            self._execute(insert(spending), row)

    def add_usage(self, key: UsageKey, used: Usage) -> None:
        self._usage[key] = self._usage[key] + used if key in self._usage else used

    def usage(self, tenant: str, days: range) -> Sequence[Spending]:
        return usage.read(self._connection, tenant, days)

    def prune(self, policy: StorePolicy, now: float) -> bool:
        self.flush()
        expired = select(sessions.c.number).where(_HAS_EXPIRED).limit(PRUNED_AT_ONCE)
        # Asked twice, because a run may enter the session while this waits for its row.
        deleting = delete(sessions).where(sessions.c.number.in_(expired), _IS_STALE)
        most = self._execute(deleting, {"stale": now - policy.session_ttl}).rowcount
        if policy.retention is not None:
            old = select(runs.c.number).where(runs.c.ended_at <= now - policy.retention)
            deleting = delete(runs).where(runs.c.number.in_(old.limit(PRUNED_AT_ONCE)))
            most = max(most, self._execute(deleting).rowcount)
        most = max(most, files.delete_unused(self._connection, PRUNED_AT_ONCE))
        self._execute(delete(owners).where(owners.c.alive_until < now - DAY))
        return most == PRUNED_AT_ONCE


def _info(row: Row[Any]) -> RunInfo:
    details = decode(Details, row.details)
    return RunInfo(
        id=row.id,
        tenant=row.tenant,
        agent=row.agent,
        status=row.status,
        session=row.session,
        idempotency_key=row.idempotency_key,
        created_at=row.created_at,
        updated_at=row.updated_at,
        metadata=details.metadata,
        requires=details.requires,
        prompt=details.prompt,
        retrying=row.retry and decode(ModelRetry, row.retry).kind,
        # `RunWaiting` has the same one field.
        result=None if row.fact is None else decode(RunFinished, row.fact).result,
    )


def _named(session: SessionKey) -> dict[str, Any]:
    return {"whose": session[0], "session": session[1]}
