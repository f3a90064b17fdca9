"""Score on this machine. Tracing is pure Python, so more cores take more processes.

On the CPU each worker does all the work on its batches. A GPU belongs to this process alone, and runs one
batch while the workers prepare the next.
"""

from __future__ import annotations

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from flowodds.batch.jobs import Batch, BatchResult, Job
from flowodds.errors import FlowoddsError
from flowodds.features.text import TokenTable
from flowodds.inference.engine import Prepared

if TYPE_CHECKING:
    from concurrent.futures import Future

Done = TypeVar("Done")
Results = Generator[tuple[Batch, BatchResult], None, None]

# With fewer batches than this, starting workers costs more than it saves.
_BATCHES_WORTH_WORKERS = 6
_MAX_DEFAULT_WORKERS = 4
_MAX_DEFAULT_WORKERS_FOR_A_GPU = 8
_BATCHES_AHEAD_PER_WORKER = 2

_job: Job


def score_locally(job: Job, batches: Iterator[Batch], workers: int | None) -> Results:
    """Yield each batch with its result, in order. Only a few batches are in memory at a time."""
    on_cpu = job.scorer.device == "cpu"
    if workers is None:
        ahead = list(islice(batches, _BATCHES_WORTH_WORKERS))
        most = _MAX_DEFAULT_WORKERS if on_cpu else _MAX_DEFAULT_WORKERS_FOR_A_GPU
        workers = min(_usable_cores(), most) if len(ahead) == _BATCHES_WORTH_WORKERS else 1
        batches = chain(ahead, batches)
    if workers == 1:
        return ((batch, job.score(batch)) for batch in batches)
    if on_cpu:
        return _in_workers(_score, batches, workers, job.pickled("cpu"))
    return score_overlapped(job, batches, workers)


def score_overlapped(job: Job, batches: Iterator[Batch], workers: int) -> Results:
    featurizer = job.scorer.engine.featurizer
    if isinstance(featurizer.text, TokenTable) and isinstance(featurizer.code, TokenTable):
        ahead = _in_workers(partial(_prepare, job.scorer.device), batches, workers, job.pickled("cpu"))
    else:  # A transformer makes the features, and that is work for the GPU.
        ahead = _in_workers(_trace, batches, workers, None)
    with closing(ahead):
        for batch, prepared in ahead:
            yield batch, job.score(batch, prepared)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_workers(
    work: Callable[[Batch], Done], batches: Iterator[Batch], workers: int, job: bytes | None
) -> Generator[tuple[Batch, Done], None, None]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # An onnxruntime session does not survive a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (job,))
    pending: deque[tuple[Batch, Future[Done]]] = deque()
    try:
        for batch in batches:
            pending.append((batch, pool.submit(work, batch)))
            if len(pending) > workers * _BATCHES_AHEAD_PER_WORKER:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        yield from ((batch, future.result()) for batch, future in pending)
    except BrokenProcessPool as error:
        raise FlowoddsError(
            "a worker process died, perhaps for lack of memory; try fewer workers. "
            'In a script, call score_all under `if __name__ == "__main__":`'
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: bytes | None) -> None:
    """The job comes pickled, so that Ctrl-C is ignored before its scorer starts to load."""
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and stops the pool.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if job:
        _job = Job.unpickled(job)


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score(batch: Batch) -> BatchResult:
    return _job.score(batch)


def _prepare(device: str, batch: Batch) -> Prepared:
    return _job.scorer.engine.prepare(batch, _job.model, device)


def _trace(batch: Batch) -> Prepared:
    return Prepared(traces={workflow.trace_key: workflow.trace_once() for workflow in batch})
