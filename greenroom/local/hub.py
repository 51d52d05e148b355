"""This module chooses and downloads a model's files from the Hugging Face Hub."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.hf_api import RepoFile

from greenroom.local.errors import LocalModelError
from greenroom.local.progress import Meter

_PREFERRED = ("Q4_K_M", "Q8_0")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


class Repository:
    """A repository is read at one revision, so that its files cannot change between downloads."""

    def __init__(self, name: str) -> None:
        self.name = name
        with self._reaching_the_hub():
            api = HfApi()
            self._revision = api.model_info(name).sha
            entries = api.list_repo_tree(name, revision=self._revision, recursive=True)
            self._sizes = {file.path: file.size for file in entries if isinstance(file, RepoFile)}

    def gguf(self, choice: str) -> list[str]:
        """The parts of the one GGUF model that `choice` names. None, if there is no GGUF at all."""
        models: dict[str, list[str]] = {}
        for file in sorted(self._sizes):
            if file.endswith(".gguf") and "mmproj" not in file:  # A projector is not a model.
                models.setdefault(_PART.sub("", file), []).append(file)
        if not models and not choice:
            return []
        for wanted in (choice,) if choice else (*_PREFERRED, ""):
            found = [name for name in models if wanted.lower() in name.lower()]
            if len(found) == 1 or wanted in models:
                return models.get(wanted) or models[found[0]]
        raise LocalModelError(
            f"choose one GGUF file as {self.name}:FILE; it has {', '.join(models) or 'none'}"
        )

    def safetensors(self) -> list[str]:
        return [file for file in self._sizes if fnmatch(file, "model*.safetensors")]

    def descriptions(self) -> list[str]:
        return [file for file in _DESCRIPTIONS if file in self._sizes]

    def size(self, files: Iterable[str]) -> int:
        return sum(self._sizes[file] for file in files)

    def download(self, files: Iterable[str]) -> list[Path]:
        """The Hub's client moves a file into its cache only once it is whole."""
        with self._reaching_the_hub():
            return [
                Path(hf_hub_download(self.name, file, revision=self._revision, tqdm_class=Meter))
                for file in files
            ]

    @contextmanager
    def _reaching_the_hub(self) -> Iterator[None]:
        try:
            yield
        except GatedRepoError as error:
            raise LocalModelError(
                f"{self.name} is gated: accept its terms on the Hub, and set HF_TOKEN"
            ) from error
        except RepositoryNotFoundError as error:
            raise LocalModelError(
                f"the Hub has no model {self.name}; if it is private, set HF_TOKEN"
            ) from error
        except Exception as error:  # The client lets its transport's own errors through.
            reason = " ".join(str(error).split()) or type(error).__name__
            raise LocalModelError(f"could not download {self.name}: {reason}") from error
