import contextlib

import pytest

from tests.support.meter import Cable, Meter


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("IPW_METER_TOKEN", raising=False)


@pytest.fixture
def meter():
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(contextlib.closing(Meter(*flags, **options)))


@pytest.fixture
def cable():
    with contextlib.ExitStack() as stack:
        yield lambda meter: stack.enter_context(contextlib.closing(Cable(meter.port)))
