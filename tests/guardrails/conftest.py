from tests.runs.conftest import stage  # noqa: F401
