import subprocess
from pathlib import Path

from gridnet.lab import Firewall, Nat
from tests.grid import RouterProcess

ECHO = Path(__file__).parents[2] / "examples" / "echo.py"


def test_the_echo_example_crosses_a_nat_and_a_firewall(lab):
    RouterProcess(lab.host("hub"))
    server = (
        lab.site("campus", Firewall()).host("server").popen(["python", ECHO, "serve"], stdout=subprocess.PIPE)
    )
    assert server.stdout.readline() == b"bob listens on port 7\n"
    said = lab.site("home", Nat()).host("laptop").run(["python", ECHO, "hello, bob"])
    assert said.stdout == "bob said 'hello, bob' (splice)\n"
