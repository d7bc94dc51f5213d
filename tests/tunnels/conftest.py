import subprocess
from contextlib import ExitStack

import pytest

from tests.support import GRIDNET


@pytest.fixture
def start():
    """Starts a `gridnet` command that serves, and gives its process once it has printed `.banner`."""
    with ExitStack() as stack:

        def start(*arguments, host=None, **options):
            popen = host.popen if host else subprocess.Popen
            command = [*GRIDNET, *map(str, arguments)]
            process = stack.enter_context(popen(command, stdout=subprocess.PIPE, text=True, **options))
            stack.callback(process.kill)
            process.banner = process.stdout.readline()
            assert process.banner
            return process

        yield start
