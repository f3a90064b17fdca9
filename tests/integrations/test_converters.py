import importlib
import subprocess
import sys

import pytest

from flowodds.errors import MissingExtraError

HOSTS = {"openai_agents": "agents", "pydantic_ai": "pydantic_ai", "crewai": "crewai"}


def test_importing_a_converter_imports_no_framework():
    script = (
        f"import sys; from flowodds_search.integrations import {', '.join(HOSTS)}; "
        f"print([name for name in {[*HOSTS.values(), 'pydantic']} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("name", HOSTS)
def test_a_missing_framework_names_its_extra(monkeypatch, name):
    monkeypatch.setitem(sys.modules, HOSTS[name], None)
    with pytest.raises(MissingExtraError, match=rf"\[{name.replace('_', '-')}\]"):
        importlib.import_module(f"flowodds_search.integrations.{name}").to_workflow(None)
