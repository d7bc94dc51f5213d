"""Whole programs, as users write them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=120, **options
    )


def test_the_first_program_in_the_manual():
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/steal.md").read_text(), re.DOTALL)[1]
    result = python("-c", program)
    assert (result.stdout, result.stderr) == ("832040\n", "")


def test_the_queens_example():
    assert python(ROOT / "examples/queens.py", "10").stdout == "724\n"


def test_the_knapsack_example_agrees_with_dynamic_programming():
    example = runpy.run_path(ROOT / "examples/knapsack.py")
    items, capacity = example["ITEMS"], example["CAPACITY"]
    best = [0] * (capacity + 1)
    for weight, value in items:
        best[weight:] = [
            max(without, rest + value) for without, rest in zip(best[weight:], best, strict=False)
        ]

    value, *load = map(int, re.findall(r"\d+", python(ROOT / "examples/knapsack.py").stdout.splitlines()[0]))
    assert value == best[capacity] == sum(items[index][1] for index in load)
    assert sum(items[index][0] for index in load) <= capacity


def test_a_script_with_a_module_beside_it_shows_the_failing_line(tmp_path):
    (tmp_path / "helper.py").write_text("def invert(x):\n    return 1 / x\n")
    (tmp_path / "script.py").write_text(
        "import helper\nfrom gridnet import steal\n"
        "steal.run(lambda: steal.sync(*[steal.spawn(helper.invert, x) for x in (2, 1, 0)]), workers=1)\n"
    )
    errors = python(tmp_path / "script.py", cwd="/").stderr
    assert "return 1 / x" in errors
    assert errors.endswith("\nZeroDivisionError: division by zero\n")


def test_all_that_a_module_beside_the_script_defines_travels_and_other_pickles_stay_as_they_were(tmp_path):
    (tmp_path / "helper.py").write_text(
        "import enum, functools, typing\nT = typing.TypeVar('T')\nclass Box(typing.Generic[T]): pass\n"
        "class Size(enum.Enum): LARGE = 3\n@functools.cache\ndef make(): return Box(), Size.LARGE\n"
        "def plain(): pass\n"
    )
    (tmp_path / "script.py").write_text(
        "import cloudpickle, helper, os\nfrom gridnet import steal\n"
        "os.remove(helper.__file__)\nbefore = cloudpickle.dumps(helper.plain)\n"
        "box, size = steal.run(lambda: helper.make(), workers=1)\n"
        "print(type(box) is helper.Box, size is helper.Size.LARGE, cloudpickle.dumps(helper.plain) == before)"
    )
    result = python(tmp_path / "script.py", cwd="/")
    assert (result.stdout, result.stderr) == ("True True True\n", "")


def test_a_main_module_that_is_no_module_as_in_an_embedded_ipython():
    script = (
        "import sys, types\nfrom gridnet import steal\ndef seven(): return 7\n"
        "sys.modules['__main__'] = types.SimpleNamespace(**globals())\nprint(steal.run(seven, workers=1))"
    )
    assert python("-c", script).stdout == "7\n"


def test_a_script_may_cache_a_recursive_function():
    script = (
        "import functools\nfrom gridnet import steal\n@functools.cache\n"
        "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nprint(steal.run(fib, 80, workers=1))"
    )
    assert python("-c", script).stdout == "23416728348467685\n"


def test_a_run_from_inside_an_asyncio_loop_as_in_a_notebook():
    cell = "import asyncio\nfrom gridnet import steal\nasync def cell(): print(steal.run(lambda: 7))\n"
    assert python("-c", cell + "asyncio.run(cell())").stdout == "7\n"
