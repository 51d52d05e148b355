"""This connects the process to a Ray cluster that is already running."""

import ipaddress
import logging
import socket
import threading
from concurrent.futures import Future

import ray

from greenroom import Conflict, Refused, TimedOut

_SECONDS_TO_CONNECT = 10
_ONE_AT_A_TIME = threading.Lock()  # Ray has one connection for the whole process.


def connect(address: str, timeout: float) -> None:
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT) as probe:
            found = probe.getpeername()[0]
    except OSError as error:
        raise Refused(f"there is no Ray cluster at {address}: {error}") from None
    with _ONE_AT_A_TIME:
        if not ray.is_initialized():
            _join(address, timeout)
            return
    current = ray.get_runtime_context().gcs_address
    current_host, _, current_port = current.rpartition(":")
    is_same_host = current_host.strip("[]") in (host, found)
    if current_port != port or not (is_same_host or ipaddress.ip_address(found).is_loopback):
        raise Conflict(f"this process is connected to Ray at {current}, so it cannot use {address}")


def _join(address: str, timeout: float) -> None:
    """Ray tries a wrong port for many minutes, and cannot be stopped. So it gets a thread."""
    outcome: Future[Exception | None] = Future()

    def init() -> None:
        logger = logging.getLogger("ray._private.worker")
        logger.addFilter(_is_news)
        try:
            ray.init(address=address, configure_logging=False)
        except Exception as error:
            outcome.set_result(error)
        else:
            outcome.set_result(None)
        finally:
            logger.removeFilter(_is_news)

    threading.Thread(target=init, name="greenroom-ray", daemon=True).start()
    try:
        error = outcome.result(timeout)
    except TimeoutError:
        advice = "give the port of `ray start --head`, from one of the cluster's nodes"
        raise TimedOut(f"Ray has not answered at {address} for {timeout:g} s; {advice}") from None
    if error is not None:
        raise Refused(f"cannot join the Ray cluster at {address}: {error}") from None


def _is_news(record: logging.LogRecord) -> bool:
    """Ray warns that it leaves SIGTERM alone, which is as it should be."""
    return "SIGTERM handler is not set" not in record.getMessage()
