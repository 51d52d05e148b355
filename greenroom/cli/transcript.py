"""Stored runs are laid out here for reading, as a table or a transcript."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from greenroom import RunInfo, facts
from greenroom.cli.plain import spending
from greenroom.cli.terminal import duration, one_line

_WIDTH = 200


def table(runs: Sequence[RunInfo]) -> str:
    rows = [("RUN", "STATUS", "AGENT", "STARTED", "TOKENS", "SESSION")]
    for run in runs:
        tokens = f"{run.result.usage.total_tokens:,}" if run.result else ""
        rows.append((run.id, run.status, run.agent, _time(run), tokens, run.session or ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def transcript(info: RunInfo, entries: Sequence[facts.Entry], *, full: bool) -> Iterator[str]:
    """Each conversation's facts in order, with a child's inside the call that started it."""
    by_path: defaultdict[str | None, list[facts.Entry]] = defaultdict(list)
    for entry in entries:
        by_path[entry.agent_path].append(entry)
    children: defaultdict[tuple[str | None, str | None], list[str | None]] = defaultdict(list)
    for entry in entries:  # After a hand-off, a call or the run itself has more than one.
        if isinstance(entry.fact, facts.ConversationStarted):
            children[entry.fact.parent, entry.fact.call_id].append(entry.agent_path)

    def lines(path: str | None, indent: str) -> Iterator[str]:
        for entry in by_path[path]:
            is_heading = isinstance(entry.fact, facts.ConversationStarted)
            margin = f"{duration(entry.timestamp - info.created_at):>7}  {indent}"
            if is_heading:
                yield f"{margin}{path}"
                margin = " " * len(margin)
            for label, text in _labelled_texts(entry.fact):
                body = text.splitlines() if full else [one_line(text, _WIDTH)]
                gap = "\n" + " " * (len(margin) + 4)
                yield f"{margin}  {one_line(label)}{': ' if text else ''}{gap.join(body)}"
            call_id = entry.fact.call_id if isinstance(entry.fact, facts.ToolStarted) else ""
            for child in children.pop((path, call_id), ()):
                yield from lines(child, indent + "    ")

    session = f", session {info.session}" if info.session else ""
    spent = f", {spending(info.result.usage)}" if info.result else ""
    yield f"{info.id}: {info.status}{spent}, started {_time(info)}{session}"
    for root in children[None, None]:
        yield from lines(root, "")


def _labelled_texts(fact: facts.Fact) -> Iterator[tuple[str, str]]:  # noqa: C901
    match fact:
        case facts.ConversationStarted(continues=str(earlier)):
            yield f"continues from {earlier}", ""
        case facts.MessageReceived():
            yield f"message{f' from {fact.by}' * bool(fact.by)}", fact.message.text
        case facts.ConversationStarted():
            yield "prompt", fact.prompt.text
        case facts.HistorySummarised(message=message):
            yield f"{fact.dropped} messages summarised, {spending(fact.usage)}", message.text
        case facts.ModelReplied(message=message, usage=usage):
            tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
            yield f"{fact.model} ({tokens})", message.text
            yield from ((f"calls {call.name}", call.arguments) for call in message.tool_calls)
        case facts.ToolFinished():
            yield f"{fact.tool} {'returned' if fact.outcome == 'ok' else fact.outcome}", fact.text
        case facts.PauseOpened(pause=pause):
            yield f"{pause.kind} {pause.id}, on {pause.tool}", ""
        case facts.PauseAnswered():
            yield f"{fact.pause_id} {fact.decision}{f' by {fact.by}' * bool(fact.by)}", fact.text
        case facts.OutputRejected():
            yield "answer rejected", fact.feedback
        case facts.HistoryCompacted() if fact.cleared:
            yield "old tool results cleared", ""
        case facts.HistoryCompacted():
            yield f"history shortened by {fact.dropped} messages", ""
        case facts.ConversationFinished():
            yield f"{fact.status}, {spending(fact.usage)}", fact.error.message if fact.error else ""


def _time(run: RunInfo) -> str:
    return datetime.fromtimestamp(run.created_at).astimezone().strftime("%Y-%m-%d %H:%M:%S")
