import pytest

from tests.deploy.world import open_world
from tests.lab.fixtures import open_lab


@pytest.fixture
def world(lab):
    with open_world(lab) as world:
        yield world


@pytest.fixture(scope="module")
def shared_world():
    with open_lab() as lab, open_world(lab) as world:
        yield world
