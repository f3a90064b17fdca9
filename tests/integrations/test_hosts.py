import subprocess
import sys

import pytest

from flowodds.errors import MissingExtraError
from flowodds_search.integrations import aflow, dspy, gepa, langgraph, optuna


def test_importing_the_integrations_imports_no_host():
    script = (
        "import sys; from flowodds_search.integrations import aflow, dspy, gepa, langgraph, optuna; "
        "print(sorted({'dspy', 'gepa', 'langgraph', 'openai', 'optuna', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [
        ("optuna", "optuna", lambda: optuna.optimize(None, None, [], None, budget=1)),
        ("gepa", "gepa", lambda: gepa.ScreeningProposer(None, [], scorer=None)),
        ("dspy", "dspy", lambda: dspy.to_workflow(None)),
        ("langgraph", "langgraph.graph", lambda: langgraph.to_workflow(None)),
        ("aflow", "openai", lambda: aflow.RacingEvaluation(None)),
    ],
)
def test_a_missing_host_names_its_extra(monkeypatch, extra, module, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"\.\[{extra}\]"):
        use()
