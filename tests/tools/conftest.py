import contextlib

import pytest

from ipw.tools._pages import CONVERTER
from ipw.tools._workers import Workers
from tests.support.tools import Site


@pytest.fixture(scope="package")
def converter():
    """Keeps the converter's process warm, which saves each test its start-up."""
    with contextlib.closing(Workers(CONVERTER, 1)) as workers:
        yield workers


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with contextlib.closing(Site()) as started:
        yield started
