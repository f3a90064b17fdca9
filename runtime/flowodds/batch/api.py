"""From a stream of workflows to their ranking."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing

from flowodds.batch.jobs import Job, in_batches
from flowodds.batch.ranking import Ranking
from flowodds.batch.ray_engine import Ray, score_on_ray
from flowodds.batch.workers import score_locally
from flowodds.errors import InputError
from flowodds.inference.device import SIZES
from flowodds.scorer import Scorer, require_many
from flowodds.task import Task, task_text
from flowodds.workflow import Workflow


def score_all(
    workflows: Iterable[Workflow],
    tasks: Iterable[Task | str],
    *,
    scorer: Scorer | None = None,
    model: str | None = None,
    workers: int | None = 1,
    ray: Ray | None = None,
    leaders: int = 10,
    progress: Callable[[int], object] | None = None,
    on_refused: Callable[[InputError], object] | None = None,
) -> Ranking:
    """Rank workflows by predicted mean score, holding only a few batches of them in memory.

    Close the ranking, or use it in a `with` block: it owns a temporary file.

    Args:
        model: the LLM that executes the workflows and nodes that name none.
        workers: processes, or at most so many Ray actors; None chooses by the cores and the input's size.
            With a scorer on a GPU they trace, while this process runs the network.
            They are spawned, so a script that asks for them needs `if __name__ == "__main__":`.
        ray: score on this Ray, in place of this machine's processes.
        leaders: how many of the best workflows the ranking keeps whole.
        progress: is given the size of each batch, once it is scored.
        on_refused: is given the error of each workflow that cannot be read, and the rest are still scored.
            Without it, the first is raised.
    """
    require_many(workflows, "workflows")
    require_many(tasks, "tasks")
    if not isinstance(scorer, Scorer | None):
        raise InputError(f"scorer must come from Scorer.load, and not be a {type(scorer).__name__}")
    if not isinstance(ray, Ray | None):
        raise InputError(f"ray must be a flowodds.batch.Ray, not {ray!r}")
    if not isinstance(leaders, int) or leaders < 0:
        raise InputError(f"leaders must be a count, not {leaders!r}")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be a positive integer, not {workers!r}")
    texts = [task_text(task) for task in tasks]
    if not texts:
        raise InputError("ranking needs at least one task")
    job = Job(scorer or Scorer.load(device="cpu" if ray else "auto"), texts, model)
    batches = in_batches(workflows, SIZES[job.scorer.device].stream)
    results = score_on_ray(job, batches, workers, ray) if ray else score_locally(job, batches, workers)
    ranking = Ranking(len(texts), model, leaders)
    try:
        with closing(results):
            for batch, result in results:
                for reason in result.refused.values():
                    if on_refused is None:
                        raise InputError(reason)
                    on_refused(InputError(reason))
                ranking.add([one for at, one in enumerate(batch) if at not in result.refused], result)
                if progress:
                    progress(len(batch))
    except BaseException:
        ranking.close()
        raise
    return ranking
