import pytest


@pytest.fixture(autouse=True)
def offline_hosts(monkeypatch):
    """Otherwise DSPy downloads a price list on its first call."""
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
