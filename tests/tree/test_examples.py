import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("example", "ending"),
    [("tree_pi.py", "pi is about 3.14"), ("tree_genetic.py", "found: any two programs can talk")],
)
def test_the_example_runs_with_no_set_up(example, ending):
    done = subprocess.run([sys.executable, EXAMPLES / example], capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    assert done.stdout.splitlines()[-1].startswith(ending)


def test_the_program_in_the_manual():
    program = re.search(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/tree.md").read_text(), re.DOTALL)[1]
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == (f"{sum(map(math.isqrt, range(1000)))}\n", "")
