import os
import shutil
from pathlib import Path

import pytest

from gridnet.bag import BagError, Job, Run, Template, load_job
from gridnet.bag.journal import Journal, Record

SAMPLES = sorted(Path(__file__).with_name("samples").iterdir())


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, folder):
    """A job that was killed with task 1 done, task 2 half renamed and task 3 not begun.

    Samples are never edited: each version of the format adds one, and every release must resume them all.
    """
    shutil.copytree(request.param, folder, dirs_exist_ok=True)
    os.utime(folder / "seed", (1_700_000_000,) * 2)  # as it was then: git keeps no times
    return folder


def test_a_stored_journal_is_resumed(sample, gridnet_map):
    assert gridnet_map("--job=job.toml", "--journal=journal").stdout == b"then a\nthen b\nnow c\n"
    made = {path.name: path.read_text() for path in sample.glob("out/*")}
    assert made == {f"{x}.{n}": "now\n" if x == "c" else "then\n" for x in "abc" for n in "12"}
    assert sorted((sample / "finals").read_text().split()) == ["a", "b", "c"]


def test_another_job_does_not_get_its_results(sample):
    with pytest.raises(BagError, match="not in this job"):
        Run(Job(Template("echo {}", ["a"])), journal="journal")
    with Run(load_job("job.toml"), journal="journal") as run:
        assert len(run.journal.done) == 1


def test_a_line_torn_anywhere_loses_only_itself(tmp_path):
    journal = Journal(tmp_path)
    journal.add(Record("1-a", done=True))
    whole = (file := tmp_path / "journal.jsonl").stat().st_size
    journal.add(Record("2-b", moves=[("caf\udce9.part", "caf\udce9")], done=True))
    journal.close()
    data = file.read_bytes()
    for size in range(whole, len(data) + 1):
        file.write_bytes(data[:size])
        journal = Journal(tmp_path)
        assert journal.done == ({"1-a", "2-b"} if size == len(data) else {"1-a"})
        journal.close()
        assert file.read_bytes().endswith(b"\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [('{"version": 2}\n', "later gridnet"), ('{"version": 1}\n[3]\n', "damaged"), ("\0\0\n", "damaged")],
)
def test_an_unreadable_journal_is_left_as_it_is(tmp_path, text, complaint):
    (file := tmp_path / "journal.jsonl").write_text(text)
    with pytest.raises(BagError, match=complaint):
        Journal(tmp_path)
    assert file.read_text() == text
    Journal(tmp_path, fresh=True).close()


def test_a_job_runs_once_at_a_time(folder):
    job = Job(Template("true"))
    with Run(job), pytest.raises(BagError, match="running already"):
        Run(job, fresh=True)
