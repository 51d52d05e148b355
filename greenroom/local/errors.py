"""These errors arise between a model's name and its server."""

from greenroom.base.errors import GreenroomError


class LocalModelError(GreenroomError):
    """A model could not be found, downloaded, converted or started."""


class Unconvertible(LocalModelError):
    """A repository has only safetensors, of a kind that cannot be converted here."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"these safetensors cannot be converted: {reason}. "
            "Name a GGUF repository or a .gguf file of the model instead"
        )
