"""Score on this machine. Tracing is pure Python, so more cores take more processes."""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from flowodds.batch.jobs import Batch, BatchResult, Job
from flowodds.errors import FlowoddsError

if TYPE_CHECKING:
    from concurrent.futures import Future

# With fewer batches than this, starting workers costs more than it saves.
_BATCHES_WORTH_WORKERS = 6
_MAX_DEFAULT_WORKERS = 4
_BATCHES_AHEAD_PER_WORKER = 2

_worker: Job | None = None


def score_locally(
    job: Job, batches: Iterator[Batch], workers: int | None
) -> Generator[tuple[Batch, BatchResult], None, None]:
    """Yield each batch with its result, in order. Only a few batches are in memory at a time."""
    if workers is None:
        ahead = list(islice(batches, _BATCHES_WORTH_WORKERS))
        is_worthwhile = len(ahead) == _BATCHES_WORTH_WORKERS and job.scorer.device == "cpu"
        workers = min(_usable_cores(), _MAX_DEFAULT_WORKERS) if is_worthwhile else 1
        batches = chain(ahead, batches)
    if workers == 1:
        yield from ((batch, job.score(batch)) for batch in batches)
    else:
        yield from _score_in_workers(job, batches, workers)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _score_in_workers(
    job: Job, batches: Iterator[Batch], workers: int
) -> Iterator[tuple[Batch, BatchResult]]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # An onnxruntime session does not survive a fork.
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("spawn"), _start_worker, (pickle.dumps(job),)
    )
    pending: deque[tuple[Batch, Future[BatchResult]]] = deque()
    try:
        for batch in batches:
            pending.append((batch, pool.submit(_score_batch, batch)))
            if len(pending) > workers * _BATCHES_AHEAD_PER_WORKER:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        yield from ((batch, future.result()) for batch, future in pending)
    except BrokenProcessPool as error:
        raise FlowoddsError("a worker process died, perhaps for lack of memory; try fewer workers") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: bytes) -> None:
    """The job comes pickled, so that Ctrl-C is ignored before its scorer starts to load."""
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and stops the pool.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker = pickle.loads(job)


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score_batch(batch: Batch) -> BatchResult:
    assert _worker is not None
    return _worker.score(batch)
