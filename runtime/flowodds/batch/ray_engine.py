"""Score on Ray Data, with one scorer per actor."""

from __future__ import annotations

import logging
import os
import pickle
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from flowodds.batch.jobs import Batch, BatchResult, Job
from flowodds.errors import DeviceError, FlowoddsError, MissingExtraError
from flowodds.inference import cuda
from flowodds.inference.device import import_onnxruntime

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


@dataclass(frozen=True)
class Ray:
    """Where Ray Data scores. Every node needs this release, and the scorer's folder at the same path.

    Attributes:
        address: a cluster to join. Without one, the Ray that the program has already joined is used, or else
            one is started on the loopback address, without usage statistics or cloud metadata requests.
        device: "cpu" for an actor per CPU, "cuda" for one per GPU, or "auto" for GPUs where the cluster has
            them and this is the GPU edition.
    """

    address: str | None = None
    device: str = "auto"


class ScoringActor:
    """Takes and returns pickled batches, which never leave Ray's own object store."""

    def __init__(self, job: bytes) -> None:
        self._job = Job.unpickled(job)

    def __call__(self, rows: Any) -> Any:
        batches = (pickle.loads(payload) for payload in rows["batch"].to_pylist())
        results = [pickle.dumps(self._job.score(batch)) for batch in batches]
        return rows.select(["number"]).append_column("result", [results])


def score_on_ray(
    job: Job, batches: Iterator[Batch], workers: int | None, where: Ray
) -> Generator[tuple[Batch, BatchResult], None, None]:
    """Yield each batch with its result, in order. Ray scores a batch again if its actor dies."""
    with _joined(where.address) as ray:
        import pyarrow

        try:
            # The object store spills to disk, so the input need not fit in memory or be on a shared disk.
            blocks = [
                ray.put(pyarrow.table({"number": [number], "batch": [pickle.dumps(batch)]}))
                for number, batch in enumerate(batches)
            ]
            for number, result in _score_blocks(ray, job, blocks, workers, where.device) if blocks else ():
                yield pickle.loads(ray.get(blocks[number])["batch"][0].as_py()), result
        except ray.exceptions.RayError as error:
            raise FlowoddsError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error


@contextmanager
def _joined(address: str | None) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the host made is left as it is."""
    is_hosts = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if is_hosts and address:
        raise FlowoddsError(f"cannot join Ray at {address}: this program has already joined one")
    with _environment({} if address or is_hosts else _LOCAL_RAY_ENVIRONMENT):
        try:
            import ray
            import ray.data
        except ImportError:
            raise MissingExtraError("Scoring on Ray", "ray") from None
        if is_hosts:
            yield ray
            return
        with _quietened(ray):
            try:
                ray.init(
                    address or "local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            except (ConnectionError, RuntimeError, ValueError) as error:
                action = f"join Ray at {address}" if address else "start Ray"
                raise FlowoddsError(f"cannot {action}: {error}") from error
            try:
                yield ray
            finally:
                ray.shutdown()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Ray's processes take their settings from the environment only. The host gets its own back."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _quietened(ray: Any) -> Iterator[None]:
    logger, context = logging.getLogger("ray.data"), ray.data.DataContext.get_current()
    level, bars, banner = logger.level, context.enable_progress_bars, context.print_on_execution_start
    logger.setLevel(logging.CRITICAL)
    context.enable_progress_bars = context.print_on_execution_start = False
    try:
        yield
    finally:
        logger.setLevel(level)
        context.enable_progress_bars, context.print_on_execution_start = bars, banner


def plan_actors(device: str, resources: dict[str, float], *, has_gpu_build: bool) -> tuple[int, int]:
    """How many actors the cluster has room for, and the GPUs of each."""
    if device not in ("auto", "cpu", "cuda"):
        raise DeviceError(f"Ray scores on device 'auto', 'cpu' or 'cuda', not {device!r}")
    gpus = int(resources.get("GPU", 0))
    if device == "cuda" and not gpus:
        raise DeviceError("device 'cuda' cannot be used, because this Ray cluster has no GPU")
    if gpus and (device == "cuda" or (device == "auto" and has_gpu_build)):
        return gpus, 1
    return max(int(resources.get("CPU", 1)), 1), 0


def _score_blocks(
    ray: Any, job: Job, blocks: list[Any], workers: int | None, device: str
) -> Iterator[tuple[int, BatchResult]]:
    has_gpu_build = cuda.PROVIDER in import_onnxruntime().get_available_providers()
    room, gpus = plan_actors(device, ray.cluster_resources(), has_gpu_build=has_gpu_build)
    source = ray.data.from_arrow_refs(blocks)
    source.context.execution_options.preserve_order = True
    scored = source.map_batches(
        ScoringActor,
        # An actor without a GPU of its own must not borrow one.
        fn_constructor_args=(job.pickled(device if gpus else "cpu"),),
        compute=ray.data.ActorPoolStrategy(size=min(workers or room, room, len(blocks))),
        batch_size=1,
        batch_format="pyarrow",
        num_cpus=1,
        num_gpus=gpus,
    )
    for row in scored.iter_rows():
        yield row["number"], pickle.loads(row["result"])
