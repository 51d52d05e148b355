"""This module starts and stops llama.cpp's OpenAI-compatible server."""

import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from greenroom.base.checks import PositiveCount, check
from greenroom.base.extras import needs_extra
from greenroom.local.errors import LocalModelError
from greenroom.local.template import template_for
from greenroom.models import Endpoint

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True, slots=True)
class LocalModel:
    """This is a model being served. Give its `endpoint` to a `Runtime`, or its URL to a client."""

    name: str
    base_url: str

    @property
    def endpoint(self) -> Endpoint:
        """With time-outs for a CPU, which says nothing for minutes while it reads a long prompt."""
        return Endpoint(self.base_url, model=self.name, timeout=3600, stall_timeout=1800)


@contextmanager
def local_model(
    name: str | Path = DEFAULT_MODEL, *, context: int = 8192, threads: int | None = None
) -> Iterator[LocalModel]:
    """Serve a .gguf file or a Hugging Face repository on loopback while the block runs.

    Entering blocks until the model answers, which the first time includes its download.
    `context` is in tokens. `threads` defaults to the number of cores.
    """
    check(PositiveCount, context=context)
    check(PositiveCount | None, threads=threads)
    with needs_extra("local"):
        # Only the worker loads it, but its absence should be known before a long download.
        if importlib.util.find_spec("xllamacpp") is None:
            raise ModuleNotFoundError(name="xllamacpp")
        from greenroom.local.progress import say
        from greenroom.local.weights import find_weights

        weights = find_weights(str(name))
    if (template := template_for(weights)) is None:
        say(f"The chat template of {name} has no place for tools, so it will not call any.")
    label = Path(name).name.removesuffix(".gguf")
    with _worker(
        path=str(weights), name=label, template=template or "", context=context, threads=threads
    ) as address:
        yield LocalModel(label, f"{address}/v1")


@contextmanager
def _worker(**settings: Any) -> Iterator[str]:
    """A process of its own, since llama.cpp prints, cannot be stopped, and aborts on bad input."""
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # Ctrl-C may be meant for one turn of a chat only.
        ) as process,
    ):
        try:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            process.stdin.flush()
            if not (address := process.stdout.readline().decode().strip()):
                status = process.wait()
                reason = _first_error(log) or f"it ended with status {status}"
                raise LocalModelError(f"llama.cpp could not serve {settings['path']}: {reason}")
            yield address
        finally:
            process.kill()


def _first_error(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").splitlines()
    return next((line for line in lines if "error" in line.lower()), "")[:300]
