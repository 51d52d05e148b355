"""This module writes a Hugging Face tokenizer into a GGUF file."""

import json
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, SpecialVocab, TokenType

from greenroom.local.errors import Unconvertible


class Vocabulary:
    """A vocabulary is a model's tokens, and its rule for splitting text before they are merged."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._size = size
        self._tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        self._splitter = _splitter(self._tokenizer)

    def write(self, writer: GGUFWriter) -> None:
        # Models often round their embedding table up past the last real token.
        tokens = [(f"[PAD{number}]", TokenType.UNUSED) for number in range(self._size)]
        for text, number in self._tokenizer["model"]["vocab"].items():
            tokens[number] = (text, TokenType.NORMAL)
        for added in self._tokenizer.get("added_tokens", ()):
            kind = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
            tokens[added["id"]] = (added["content"], kind)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self._splitter)
        writer.add_token_list([text for text, _ in tokens])
        writer.add_token_types([kind for _, kind in tokens])
        SpecialVocab(self._folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any]) -> str:
    """llama.cpp's name for how text is cut before merging. A wrong one garbles text silently."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    match tokenizer["model"].get("type"), splitter.get("pretokenizers", [splitter]):
        case "BPE", [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case "BPE", [{"type": "ByteLevel"}]:
            return "gpt-2"
        case "BPE", [{"type": "Split", "pattern": {"Regex": str(rule)}}, {"type": "ByteLevel"}] if (
            rule.startswith("(?i:'s|") and r"|\p{N}{1,3}|" in rule
        ):
            return "smaug-bpe"
    raise Unconvertible("their tokenizer is not byte-level BPE of the SmolLM or GPT-2 kind")
