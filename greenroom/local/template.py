"""This module picks a chat template that tells a model about its tools."""

import mmap
import struct
from pathlib import Path

from greenroom.local.errors import LocalModelError

_KEY = b"tokenizer.chat_template"
_STRING = 8
_HEADER_BYTES = 64 * 2**20


def template_for(weights: Path) -> str | None:
    """A chat template that lists tools: the model's own, else ours if it suits, else None.

    llama.cpp silently drops a request's tools when the template does not mention them.
    """
    own = _own_template(weights)
    if "/no_think" in own and "xml_tools" in own:
        # SmolLM3's own drops earlier calls from the history, and thinks for minutes on a CPU.
        return Path(__file__).with_name("smollm3.jinja").read_text("utf-8")
    if "tools" in own:
        return own
    if not own or "<|im_start|>" in own:
        return Path(__file__).with_name("chatml.jinja").read_text("utf-8")
    return None


def _own_template(weights: Path) -> str:
    # gguf.GGUFReader would take seconds at every start, to parse the vocabulary in front of it.
    entry = struct.pack(f"<Q{len(_KEY)}sI", len(_KEY), _KEY, _STRING)
    with weights.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise LocalModelError(f"{weights} is not a GGUF file")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if (start := data.find(entry, 0, _HEADER_BYTES)) < 0:
                return ""
            data.seek(start + len(entry))
            length = int.from_bytes(data.read(8), "little")
            return data.read(min(length, _HEADER_BYTES)).decode(errors="replace")
