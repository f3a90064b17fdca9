import runpy
from pathlib import Path


def test_the_optimizer_loop_example_picks_a_working_round(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "optimizer_loop.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith(("round_3", "round_4"))
