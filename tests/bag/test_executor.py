import concurrent.futures
import http.client
import os
import subprocess
import sys
import time

import psutil
import pytest

from gridnet.bag import Executor
from gridnet.engine.errors import EngineError, NoWorkerError, ProcessDiedError
from tests.engine.grid import PATIENCE, is_running, lines_of
from tests.grid import wait_until


def test_it_behaves_like_the_standard_executors(recwarn):
    with Executor(workers=2) as executor:
        assert executor.submit(lambda x, *, by: x * by, 6, by=7).result() == 42
        for chunksize in (1, 7):
            assert list(executor.map(pow, range(20), [2] * 99, chunksize=chunksize)) == [
                x * x for x in range(20)
            ]
        assert len(executor.submit(lambda data: data * 2, bytes(12_000_000)).result()) == 24_000_000
        with pytest.raises(ValueError, match="invalid literal") as caught:
            executor.submit(lambda: int("x")).result()
        assert "<lambda>" in str(caught.value.__cause__)
        assert isinstance(executor.submit(lambda: next(iter([]))).exception(), StopIteration)
        assert isinstance(executor.submit(os._exit, 1).exception(), ProcessDiedError)
        with pytest.raises(NoWorkerError, match="gpu"):
            executor.options(requires="gpu").submit(int)
        last = executor.submit(lambda: time.sleep(0.3) or "late")
    assert last.result(0) == "late"
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)
    assert not [each for each in recwarn if each.category in (UserWarning, RuntimeWarning)]


def test_waiting_calls_can_be_cancelled_and_running_ones_killed(tmp_path):
    pid = tmp_path / "pid"
    with Executor(workers=1) as executor:
        running = executor.submit(lambda: (pid.write_text(f"{os.getpid()}\n"), time.sleep(600)))
        waiting = [executor.submit((tmp_path / "never").touch) for _ in range(2)]
        wait_until(lambda: lines_of(pid), seconds=PATIENCE)
        assert not running.cancel() and waiting[0].cancel()
        executor.kill()
    assert not concurrent.futures.wait([running, *waiting], timeout=0).not_done
    assert isinstance(running.exception(), EngineError) and waiting[1].cancelled()
    wait_until(lambda: not is_running(*lines_of(pid)))
    assert not (tmp_path / "never").exists()


def test_no_port_answers_http():
    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {
            each.laddr.port
            for process in processes
            for each in process.net_connections()
            if each.status == "LISTEN"
        }

    before = listening()
    with Executor(workers=1) as executor:
        executor.submit(int).result()
        ports = listening() - before
        assert ports
        for port in ports:
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            with pytest.raises((http.client.HTTPException, ConnectionError)):
                connection.request("GET", "/health")
                connection.getresponse()
            connection.close()


def test_a_script_ships_its_modules_and_need_not_shut_down(grid, tmp_path):
    grid.worker("p", "w")
    (tmp_path / "helper.py").write_text("class Box:\n    pass\n\ndef make():\n    return Box()\n")
    (tmp_path / "script.py").write_text(
        "import helper\nfrom gridnet.bag import Executor\n"
        "future = Executor('p').submit(helper.make)\n"
        "future.add_done_callback(lambda f: print(type(f.result()) is helper.Box))\n"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_nobody_is_asked_to_start_a_worker_that_is_starting(grid, recwarn):
    with Executor("late") as executor:
        grid.worker("late", "latecomer")
        wait_until(lambda: executor._session.cluster.enlisted)
        assert executor.submit(int).result() == 0
    assert not recwarn.list
