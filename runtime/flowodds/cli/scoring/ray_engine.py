"""Score on Ray Data, with one scorer per actor."""

from __future__ import annotations

import logging
import os
import pickle
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from flowodds.cli.scoring.batches import Batch, BatchResult, Job
from flowodds.errors import DeviceError, FlowoddsError, MissingExtraError

# A Ray started for one command has no business on the network.
_LOCAL_RAY_ENVIRONMENT = {
    # Despite its name, this decides on every system whether Ray uses the loopback address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even without usage statistics, Ray asks cloud metadata services where it runs. With a proxy that
    # names no host, those requests fail before they open a socket.
    "http_proxy": "http://",
    "no_proxy": "127.0.0.1,localhost",
}


class ScoringActor:
    """Takes and returns pickled batches, which never leave Ray's own object store."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._scorer = job.load_scorer()

    def __call__(self, rows: Any) -> Any:
        batches = (pickle.loads(payload) for payload in rows["batch"].to_pylist())
        results = [pickle.dumps(self._job.score(self._scorer, batch)) for batch in batches]
        return rows.select(["number"]).append_column("result", [results])


def score_on_ray(
    job: Job, batches: Iterator[Batch], workers: int | None, address: str | None
) -> Generator[tuple[Batch, BatchResult], None, None]:
    """Yield each batch with its result, in order. Ray scores a batch again if its actor dies."""
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address is None:
        os.environ.update(_LOCAL_RAY_ENVIRONMENT)
    with _stdout_on_stderr():
        yield from _run(job, batches, workers, address)


@contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """Ray logs to standard output, from C++ too, and the ranking is about to go there."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _run(
    job: Job, batches: Iterator[Batch], workers: int | None, address: str | None
) -> Iterator[tuple[Batch, BatchResult]]:
    try:
        import pyarrow
        import ray
        import ray.data
    except ImportError:
        raise MissingExtraError("--engine ray", "ray") from None
    # A damaged model folder is one clear line here, and a wall of retries in an actor.
    replace(job, device="cpu").load_scorer()
    _quieten(ray)
    try:
        ray.init(
            address or "local", include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR
        )
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise FlowoddsError(
            f"cannot {f'join Ray at {address}' if address else 'start Ray'}: {error}"
        ) from error
    try:
        # The object store spills to disk, so the input need not fit in memory or be on a shared disk.
        blocks = [
            ray.put(pyarrow.table({"number": [number], "batch": [pickle.dumps(batch)]}))
            for number, batch in enumerate(batches)
        ]
        for number, result in _score_blocks(ray, job, blocks, workers) if blocks else ():
            yield pickle.loads(ray.get(blocks[number])["batch"][0].as_py()), result
    except ray.exceptions.RayError as error:
        raise FlowoddsError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.shutdown()


def _quieten(ray: Any) -> None:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False


def plan_actors(device: str, resources: dict[str, float], *, has_gpu_build: bool) -> tuple[int, int]:
    """How many actors the cluster has room for, and the GPUs of each."""
    gpus = int(resources.get("GPU", 0))
    if device == "cuda" and not gpus:
        raise DeviceError("--device cuda: this Ray cluster has no GPU; add one, or use --device auto")
    if gpus and (device == "cuda" or (device == "auto" and has_gpu_build)):
        return gpus, 1
    return max(int(resources.get("CPU", 1)), 1), 0


def _score_blocks(
    ray: Any, job: Job, blocks: list[Any], workers: int | None
) -> Iterator[tuple[int, BatchResult]]:
    import onnxruntime

    has_gpu_build = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    room, gpus = plan_actors(job.device, ray.cluster_resources(), has_gpu_build=has_gpu_build)
    # Actors start in another folder, and one without a GPU of its own must not borrow one.
    scorer_path = job.scorer_path and os.path.abspath(job.scorer_path)
    job = replace(job, scorer_path=scorer_path, device=job.device if gpus else "cpu")
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    scored = ray.data.from_arrow_refs(blocks).map_batches(
        ScoringActor,
        fn_constructor_args=(job,),
        compute=ray.data.ActorPoolStrategy(size=min(workers or room, room, len(blocks))),
        batch_size=1,
        batch_format="pyarrow",
        num_cpus=1,
        num_gpus=gpus,
    )
    for row in scored.iter_rows():
        yield row["number"], pickle.loads(row["result"])
