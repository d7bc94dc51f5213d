import os
import signal

import pytest
from hypothesis import settings

from gridnet import Method
from gridnet.transport.interfaces import interfaces
from gridnet_router import open_router

pytest_plugins = ["tests.lab.fixtures"]

# A job in the background has these ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, lambda *_: None)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A grid of the test's own, untouched by the user's settings."""
    for variable in list(os.environ):
        if variable.startswith("GRIDNET_") or variable.lower() in ("https_proxy", "http_proxy", "all_proxy"):
            monkeypatch.delenv(variable)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("GRIDNET_HOME", str(folder))
    # Outside the lab, nodes keep to loopback.
    monkeypatch.setenv("GRIDNET_FORBID_NETWORKS", ",".join(own.host for own in interfaces()))
    return folder


@pytest.fixture
async def router(home):
    async with open_router("hub", listen="127.0.0.1:0") as running:
        yield running


@pytest.fixture(params=list(Method), ids=str)
def method(request):
    return request.param
