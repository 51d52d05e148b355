"""This module turns a model's name into a GGUF file on this machine."""

import re
from pathlib import Path

from huggingface_hub import cached_assets_path, constants
from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]
from rich.filesize import decimal

from greenroom.local.errors import LocalModelError
from greenroom.local.hub import Repository
from greenroom.local.progress import say

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<choice>.+))?")
# llama.cpp's makers publish these already converted, at a third of the download.
_CONVERTED = {"HuggingFaceTB/SmolLM3-3B": "ggml-org/SmolLM3-3B-GGUF"}


def find_weights(name: str) -> Path:
    """Download and convert if that has not been done yet. A cached model needs no network."""
    on_hub = _HUB_NAME.fullmatch(name)
    if name.lower().endswith(".gguf") and not (on_hub and on_hub["choice"]):
        if not (path := Path(name).expanduser()).is_file():
            raise LocalModelError(f"there is no file {name}")
        return path
    if on_hub is None:
        raise LocalModelError(
            f"a local model is a .gguf file, or a Hub repository as OWNER/NAME, not {name!r}"
        )
    try:
        return _cached(on_hub["repository"], on_hub["choice"] or "")
    except OSError as error:
        raise LocalModelError(f"could not cache {name}: {error}") from error


def _cached(repository: str, choice: str) -> Path:
    variant = re.sub(r"\W", "_", choice) or "default"
    folder = cached_assets_path(
        "greenroom", repository, variant, assets_dir=constants.HF_ASSETS_CACHE
    )
    # Written last, so whatever an interruption leaves behind is never taken for a model.
    pointer = folder / "ready.txt"
    with WeakFileLock(folder / "lock"):
        if pointer.exists() and (path := Path(pointer.read_text("utf-8"))).is_file():
            return path
        path = _fetch_smallest(repository, choice, folder)
        pointer.write_text(str(path), "utf-8")
        return path


def _fetch_smallest(repository: str, choice: str, folder: Path) -> Path:
    if converted := _CONVERTED.get(repository):
        try:
            return _fetch(Repository(converted), choice, folder)
        except LocalModelError:
            say(f"{converted} could not be fetched, so the original weights are used.")
    return _fetch(Repository(repository), choice, folder)


def _fetch(repository: Repository, choice: str, folder: Path) -> Path:
    if files := repository.gguf(choice):
        say(f"Downloading {repository.name}, once: {decimal(repository.size(files))}.")
        return repository.download(files)[0]

    from greenroom.local.convert import Conversion

    files, descriptions = repository.safetensors(), repository.descriptions()
    if not (files and descriptions):
        raise LocalModelError(f"{repository.name} has neither GGUF nor safetensors weights")
    conversion = Conversion(repository.download(descriptions)[0].parent)
    say(
        f"Downloading {repository.name}, once: {decimal(repository.size(files))}, "
        "and up to half as much disk again for its converted copy."
    )
    repository.download(files)
    say(f"Converting it, in {folder}")
    conversion.write(path := folder / "model.gguf")
    return path
