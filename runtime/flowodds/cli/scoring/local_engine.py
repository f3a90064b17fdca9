"""Score on this machine. Tracing is pure Python, so more cores take more processes."""

from __future__ import annotations

import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from flowodds.cli.scoring.batches import Batch, BatchResult, Job
from flowodds.errors import FlowoddsError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from flowodds.scorer import Scorer

# With fewer batches than this, starting workers costs more than it saves.
_BATCHES_WORTH_WORKERS = 6
_MAX_DEFAULT_WORKERS = 4
_BATCHES_AHEAD_PER_WORKER = 2

_worker: tuple[Job, Scorer] | None = None


def score_locally(
    job: Job, batches: Iterator[Batch], workers: int | None
) -> Generator[tuple[Batch, BatchResult], None, None]:
    """Yield each batch with its result, in order. Only a few batches are in memory at a time."""
    scorer = job.load_scorer()
    if workers is None:
        ahead = list(islice(batches, _BATCHES_WORTH_WORKERS))
        is_worthwhile = len(ahead) == _BATCHES_WORTH_WORKERS and scorer.device == "cpu"
        workers = min(_usable_cores(), _MAX_DEFAULT_WORKERS) if is_worthwhile else 1
        batches = chain(ahead, batches)
    if workers == 1:
        yield from ((batch, job.score(scorer, batch)) for batch in batches)
    else:
        del scorer
        yield from _score_in_workers(job, batches, workers)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _score_in_workers(
    job: Job, batches: Iterator[Batch], workers: int
) -> Iterator[tuple[Batch, BatchResult]]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # An onnxruntime session does not survive a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (job,))
    pending: deque[tuple[Batch, Future[BatchResult]]] = deque()
    try:
        for batch in batches:
            pending.append((batch, pool.submit(_score_batch, batch)))
            if len(pending) > workers * _BATCHES_AHEAD_PER_WORKER:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        yield from ((batch, future.result()) for batch, future in pending)
    except BrokenProcessPool as error:
        raise FlowoddsError(
            "a worker process died, perhaps for lack of memory; try fewer --workers"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Job) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and stops the pool.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker = job, job.load_scorer()


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score_batch(batch: Batch) -> BatchResult:
    assert _worker is not None
    job, scorer = _worker
    return job.score(scorer, batch)
