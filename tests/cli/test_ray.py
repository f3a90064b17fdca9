import subprocess
import sys
import textwrap

import pytest

from cli.commands import TASKS, invoke, rows, write_candidates
from flowodds.batch.ray_engine import plan_actors
from flowodds.errors import DeviceError

# The real command, except that the actor which first meets the second batch kills itself.
WITH_A_DYING_ACTOR = textwrap.dedent("""
    import os, signal, sys
    from flowodds.cli import main
    from flowodds.batch import ray_engine

    marker = sys.argv.pop(1)

    class DyingActor(ray_engine.ScoringActor):
        def __call__(self, rows):
            if rows["number"][0].as_py() == 1 and not os.path.exists(marker):
                open(marker, "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(rows)

    ray_engine.ScoringActor = DyingActor
    main()
""")


def test_ray_gives_the_same_scores_when_an_actor_is_killed_midway(tmp_path):
    arguments = ["score", write_candidates(tmp_path / "w.jsonl", 800), "--tasks", TASKS, "--format", "jsonl"]
    marker = tmp_path / "killed"
    command = [
        sys.executable,
        "-c",
        WITH_A_DYING_ACTOR,
        marker,
        *arguments,
        "--engine",
        "ray",
        "--workers",
        "2",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert marker.exists()
    assert rows(result.stdout) == rows(invoke(*arguments, "--workers", 1).stdout)


@pytest.mark.parametrize(
    ("device", "gpus", "has_gpu_build", "plan"),
    [
        ("auto", 0, True, (8, 0)),
        ("auto", 2, True, (2, 1)),
        ("auto", 2, False, (8, 0)),
        ("cpu", 2, True, (8, 0)),
        ("cuda", 2, False, (2, 1)),
    ],
)
def test_actors_take_gpus_where_the_cluster_has_them(device, gpus, has_gpu_build, plan):
    assert plan_actors(device, {"CPU": 8, "GPU": gpus}, has_gpu_build=has_gpu_build) == plan


def test_cuda_on_a_cluster_without_gpus_is_refused():
    with pytest.raises(DeviceError, match="no GPU"):
        plan_actors("cuda", {"CPU": 8}, has_gpu_build=True)
