"""Running the doctor as a user does."""

import io
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import msgspec

from gridnet.doctor import terminal
from gridnet.doctor.reports import GridReport, HostReport, NodeReport, Status


class Consultation(NamedTuple):
    status: int
    report: Any
    text: str

    @property
    def codes(self):
        return [finding.code for finding in self.report.verdict]

    def finding(self, code):
        (found,) = [finding for finding in self.report.verdict if finding.code == code]
        return found


def doctor(host, *arguments, routers=None, **env):
    """One run gives both the JSON and the text, which is made from it."""
    kind, show = HostReport, terminal.show_host
    if arguments:
        whole_grid = str(arguments[0]).startswith("--")
        kind, show = (GridReport, terminal.show_grid) if whole_grid else (NodeReport, terminal.show_node)
    if routers:
        env["GRIDNET_ROUTERS"] = getattr(routers, "address", routers)
    return _consult(host, ["doctor", *arguments], env, kind, show)


def status(host):
    return _consult(host, ["status"], {}, Status, terminal.show_status)


def _consult(host, arguments, env, kind, show):
    done = host.run(["gridnet", *arguments, "--json"], check=False, env=env, timeout=60)
    assert done.stdout and "Traceback" not in done.stderr, done.stderr
    report = msgspec.json.decode(done.stdout, type=kind)
    with redirect_stdout(io.StringIO()) as text:
        show(report)
    print(f"{host.name}$ gridnet", *arguments, f"\n{text.getvalue()}")
    return Consultation(done.returncode, report, text.getvalue())
