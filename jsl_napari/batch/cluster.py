"""Labelling chunks on Dask distributed. Pixels travel with each task, so workers open no file."""

import asyncio
import logging
import pickle
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import closing, contextmanager
from typing import Any

from jsl_napari.backend.chunks import ChunkTask
from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import finish
from jsl_napari.backend.model import TrainedModel
from jsl_napari.batch.pieces import Piece, piece_of
from jsl_napari.batch.resuming import VERSION

CONNECT_SECONDS = 10
"""How long a scheduler may take to answer. Longer only delays the news of a mistyped address."""
_PAUSES = (1, 2, 4, 8)
"""Seconds before each further try of a task. They outlast a worker's shutdown."""
_CHECK_SECONDS = 0.25
"""How often a thread that waits for the cluster looks whether the run has been stopped."""
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
"""Dask warns of tasks that carry much data, which ours do by design."""


class ClusterError(JslError):
    """The cluster is at fault, so no other image would fare better."""


class Cluster:
    """A connection to a scheduler, on which the model is kept for as long as it lasts."""

    def __init__(self, client: Any, model: TrainedModel) -> None:
        self._client, self._address = client, client.scheduler.address
        # Unlike scattered data, a task's result is made again when its workers are lost.
        self._model = client.submit(pickle.loads, pickle.dumps(model), pure=False)

    def has_workers(self) -> bool:
        """Whether any worker has joined, as far as was last heard."""
        return self._model.done()

    def label(self, task: ChunkTask, layers: Collection[str], check: Callable[[], object]) -> Piece:
        """Have a worker make a chunk's piece. `check` is called while waiting, and may raise.

        A worker that is shutting down, or a connection that breaks, can fail a task in any way.
        So only bad input is believed at once, and after any other failure the task is sent again.
        """
        from distributed import KilledWorker

        # As bytes, the task is not searched for futures, nor taken apart on the way.
        sent, pauses = pickle.dumps((task, layers)), iter(_PAUSES)
        while True:
            try:
                outcome = self._attempt(sent, check)
            except KilledWorker as error:
                raise JslError("Each worker that tried it died. Give them more memory.") from error
            except ImportError as error:
                raise self._cannot_run() from error
            except Exception as error:
                check()
                if self._client.status != "running":
                    raise ClusterError(f"{self._address}: The scheduler has gone away.") from error
                outcome = self._cannot_run()
                outcome.__cause__ = error
            if not isinstance(outcome, Exception):
                return outcome
            if type(outcome) is JslError or (pause := next(pauses, None)) is None:
                raise outcome
            for _ in range(round(pause / _CHECK_SECONDS)):
                check()
                time.sleep(_CHECK_SECONDS)

    def _attempt(self, sent: bytes, check: Callable[[], object]) -> Piece | Exception:
        """Fetch the outcome once, however long that takes: a fetch that times out starts anew."""
        client = self._client
        future = client.submit(_label_chunk, self._model, sent, VERSION, pure=False)
        fetch = client.gather(future, asynchronous=True)
        fetched = asyncio.run_coroutine_threadsafe(fetch, client.loop.asyncio_loop)
        while wait([fetched], _CHECK_SECONDS).not_done:
            check()
            if client.status != "running":
                raise CancelledError
        return fetched.result()

    def _cannot_run(self) -> ClusterError:
        return ClusterError(
            f"{self._address}: The cluster cannot run jsl-napari {VERSION}. "
            "Install that version for the scheduler and for every worker."
        )


def _label_chunk(model: TrainedModel, sent: bytes, wanted: str) -> Piece | Exception:
    """Runs on a worker. An image's own failure is returned, to tell it from the cluster's."""
    if wanted != VERSION:
        raise ImportError(f"jsl-napari {wanted} is needed")
    try:
        task, layers = pickle.loads(sent)
        return piece_of(finish(task.labelling(model)), task.chunk, layers)
    except Exception as error:
        return error


@contextmanager
def connected(address: str, model: TrainedModel) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, such as tcp://127.0.0.1:8786."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ClusterError(
            'A scheduler needs Dask distributed. Install it with: pip install "dask[distributed]", '
            "which is jsl-napari's extra, cluster."
        ) from error
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # We report its failures.
    # Made in two steps, since a client that failed to connect would hang when it is collected.
    with closing(Client.__new__(Client)) as client, dask.config.set(_SETTINGS):
        try:
            Client.__init__(client, address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"{address}: No Dask scheduler answers there. Start one with: dask scheduler"
            ) from error
        yield Cluster(client, model)
