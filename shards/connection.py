"""Connect to a Dask scheduler, or start one here."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm.core import CommClosedError

from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName
from ..runtime.scratch import SpillFile
from ..runtime.threads import thread_count
from .cluster import Cluster

CONNECT_SECONDS = 5


@contextmanager
def connected(scheduler: Any, folder: PathName | None) -> Iterator[Cluster]:
    """`scheduler` is a client, which is left open; an address; or "local" for a worker on each core."""
    with ExitStack() as stack:
        if not isinstance(scheduler, Client):
            stack.enter_context(_quietly())
        if scheduler == "local":
            scheduler = _local(stack, folder)
        elif not isinstance(scheduler, Client | str):
            raise NgramkitError(f"the scheduler must be a Client, an address or 'local', not {scheduler!r}")
        if not isinstance(scheduler, Client):
            try:
                scheduler = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                cause = str(error).splitlines()[0] if not isinstance(error, OSError) else "is it running?"
                raise NgramkitError(f"cannot reach a Dask scheduler at {scheduler}: {cause}") from None
        try:
            yield Cluster(scheduler)
        except KilledWorker as error:
            raise NgramkitError(f"{error.task} ended every worker that ran it: they may need more memory") from None
        except (CancelledError, CommClosedError):
            raise NgramkitError("the connection to the Dask scheduler was lost") from None


def _local(stack: ExitStack, folder: PathName | None) -> LocalCluster:
    SpillFile(folder)  # To explain a folder that cannot be used.
    space = stack.enter_context(tempfile.TemporaryDirectory(prefix="ngramkit-", dir=folder, ignore_cleanup_errors=True))
    stack.enter_context(dask.config.set({"temporary-directory": space, "logging.distributed": "critical"}))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with _hidden_from_ctrl_c():
        cluster = LocalCluster(
            n_workers=thread_count(),
            threads_per_worker=1,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False},
            **loopback,
        )
        stack.callback(cluster.close)
    return cluster


@contextmanager
def _hidden_from_ctrl_c() -> Iterator[None]:
    """A terminal interrupts every process of a job. Those that start here inherit a mask, and wait to be closed."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # Starting it later would lift the mask.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


@contextmanager
def _quietly() -> Iterator[None]:
    """A client logs its failures with tracebacks, and we report them in a line."""
    logger = logging.getLogger("distributed.client")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
