import pytest


@pytest.fixture(autouse=True)
def short_pauses(request, monkeypatch):
    """Races wait seconds after outages. Only a test that asks for `real_pauses` sits through any."""
    if "real_pauses" not in request.fixturenames:
        monkeypatch.setattr("flowodds.racing.driver.backoff_seconds", lambda first, attempt: 0.0)


@pytest.fixture
def real_pauses():
    """See `short_pauses`."""
