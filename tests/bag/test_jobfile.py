import pytest

from gridnet.bag import BagError, load_inputs, load_job

JOB = """\
version = 1
mirror = ["model"]

[[task]]
grid = "./model {} > out"
inputs = [1, 0.10, "a b"]
get = { out = "results/{#}.txt" }
timeout = 1.5

[[task]]
grid = "date"
requires = ["gpu"]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, loader=load_job, **options):
        (file := tmp_path / "file").write_bytes(text.encode() if isinstance(text, str) else text)
        return loader(file, **options)

    return load


def test_a_job_file(load, tmp_path):
    job = load(JOB)
    assert job.folder == tmp_path.resolve()
    assert [task.label for task in job.tasks] == ["1", "0.10", "a b", "date"]
    assert job.tasks[1].get == {"out": "results/2.txt"}
    assert job.tasks[1].template.timeout == 1.5
    assert all(task.mirror == {"model": "model"} for task in job.tasks)


def test_how_it_was_saved_makes_no_difference(load):
    saved = "\ufeff" + JOB.replace("grid", "Grid").replace("[[task]]", "[[TASK]]").replace("\n", "  \r\n")
    assert load(saved).key == load(JOB).key


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "nothing to run"),
        ("grid = date", "line 1"),
        ('gird = "date"', "did you mean 'grid'"),
        ('version = 2\ngrid = "date"', "version is 2"),
        ('grid = "date"\ninputs = "a"', "inputs"),
        ('grid = "date"\ntimeout = -1', "timeout"),
        ('grid = "date"\nrequires = "=x"', "no key"),
        ('grid = "a"\ninputs = [1, 2]\nget = "out"', "tasks 1 and 2 would both write out"),
        ('grid = "a"\nput = "x"\nmirror = "x"', "both put and mirrored"),
        ('grid = "a"\nput = ["/a/x", "/b/x"]', "both called 'x'"),
        ('grid = "a"\nput = "ssh://frontend/x"', "init or final"),
        ('grid = "a\\u0000"', "NUL"),
        ("grid = " + "[" * 5000, "can't read"),
        ('grid = "date"'.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(load, text, complaint):
    with pytest.raises(BagError, match=complaint):
        load(text)


def test_lists_of_inputs(load):
    assert load("\ufeffa b \r\n\r\n  c\rd\n", load_inputs) == ["a b", "c", "d"]
    assert load(" a\n\0b\0", load_inputs, null=True) == [" a\n", "b"]
    with pytest.raises(BagError, match="save it as UTF-8"):
        load("a\n".encode("utf-16"), load_inputs)
