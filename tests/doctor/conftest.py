import pytest

from tests.grid import RouterProcess


@pytest.fixture
def hub(lab):
    host = lab.host("hub")
    RouterProcess(host)
    return host
