"""This process holds the model. It reads its settings as one line, and prints its address.

It is run as a script. It ends when its standard input closes, which happens however its parent
ends, `kill -9` included.
"""

import json
import os
import sys
import threading
from typing import Any

_ERRORS_ONLY = 1
_MAX_OUTPUT_TOKENS = 1024
"""Unless a request sets a limit. A small model that repeats itself would fill its whole context."""


def serve(settings: dict[str, Any]) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}
    params.chat_template = settings["template"]
    params.n_ctx = settings["context"]
    params.sampling.temp = 0  # Unless a request sets one. A small model's second choice is poor.
    params.n_predict = _MAX_OUTPUT_TOKENS
    if settings["threads"]:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.ui = params.endpoint_slots = params.warmup = False
    params.cors_origins = "localhost"  # By default any web page could read its replies.
    params.cache_ram_mib = 1024
    params.verbosity = _ERRORS_ONLY
    return xllamacpp.Server(params)


def exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)  # llama.cpp's own shutdown would wait for the reply that it is writing.


if __name__ == "__main__":
    given = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=exit_with_parent, daemon=True)
    watcher.start()
    with os.fdopen(os.dup(1), "w") as to_parent:
        os.dup2(2, 1)  # Whatever llama.cpp prints belongs in the log.
        server = serve(given)
        print(server.listening_address, file=to_parent)
    watcher.join()
