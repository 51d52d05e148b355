"""This module replaces the attachments that a model cannot take with notes that say so."""

import re
from collections.abc import Iterator
from dataclasses import replace

from greenroom.base.attachments import Attachment, base64_of, describe, is_image
from greenroom.models.failures import Failure
from greenroom.models.messages import Message

_ABOUT_LINKS = re.compile(r"download|fetch|retriev|\bur[il]\b|invalid_image_url|expired", re.I)
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal|mime.?type|media.?type", re.I)
_ABOUT_FILES = re.compile(r"file|pdf|document|mime.?type|media.?type|multi-?modal", re.I)
_ABOUT_EITHER = re.compile(r"content.{0,40}(must be a string|blocks|type)|inline_?data", re.I)


class Unsendable(Failure):
    """A protocol has no way to carry this attachment."""

    def __init__(self, attachment: Attachment) -> None:
        super().__init__("bad_request", f"this protocol cannot carry {attachment.media_type}")
        self.attachment = attachment


def without_refused(
    messages: tuple[Message, ...], failure: Failure
) -> tuple[tuple[Message, ...], str] | None:
    """Return the messages with notes for the likeliest causes of `failure`, and what those were.

    Those of earlier turns go first. Those of a prompt that has had no reply yet never go, since
    an answer without them would be made up: the failure is reworded instead.
    """
    suspects = set(_suspects(messages, failure))
    if not suspects:
        return None
    prompt = max((at for at, each in enumerate(messages) if each.role == "user"), default=0)
    is_unanswered = prompt == len(messages) - 1
    for end in (prompt, len(messages) - is_unanswered):
        found = [one for each in messages[:end] for one in each.attachments if one in suspects]
        if found:
            noted = (_with_notes(each, suspects) for each in messages[:end])
            return (*noted, *messages[end:]), _listed(found)
    names = _listed([each for each in messages[-1].attachments if each in suspects])
    failure.detail = f"the model could not take the prompt's {names}: {failure.detail}"
    failure.may_fall_back = failure.is_final = True  # Another model may take it.
    return None


def _suspects(messages: tuple[Message, ...], failure: Failure) -> Iterator[Attachment]:
    if isinstance(failure, Unsendable):
        yield failure.attachment
        return
    text = f"{failure.detail} {failure.field}"
    attachments = [each for message in messages for each in message.attachments]
    links = [each for each in attachments if base64_of(each) is None]
    if named := [each for each in links if each.url in text]:
        yield from named
    elif links and _ABOUT_LINKS.search(text):
        yield from links
    elif _ABOUT_EITHER.search(text) and not all(map(is_image, attachments)):
        yield from (each for each in attachments if not is_image(each))  # Images may yet do.
    else:
        for each in attachments:
            wording = _ABOUT_IMAGES if is_image(each) else _ABOUT_FILES
            if wording.search(text) or _ABOUT_EITHER.search(text):
                yield each


def _with_notes(message: Message, refused: set[Attachment]) -> Message:
    if refused.isdisjoint(message.attachments):
        return message
    parts = [
        f"[The {describe(part)} could not be shown to you. Say so if the answer depends on it.]"
        if not isinstance(part, str) and part in refused
        else part
        for part in message.content
    ]
    noted = replace(message, content=tuple(parts))
    return noted if noted.attachments else replace(noted, content=noted.text)


def _listed(attachments: list[Attachment]) -> str:
    return ", ".join(list(dict.fromkeys(map(describe, attachments)))[:5])
