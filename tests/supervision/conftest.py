from tests.actors.support import rt, signals  # noqa: F401
