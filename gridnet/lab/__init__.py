"""A small internet on this machine, with real firewalls and NATs, to test programs in.

with Lab() as lab:
    server = lab.host("server")
    laptop = lab.site("home", Nat()).host("laptop")
    server.popen("python -m http.server 8000")
    server.wait_for_port(8000)
    laptop.run("curl http://server:8000")
"""

from gridnet.lab import caller
from gridnet.lab.calls import Call
from gridnet.lab.errors import LabError, LabUnavailableError
from gridnet.lab.host import Host
from gridnet.lab.lab import Lab
from gridnet.lab.link import Link
from gridnet.lab.network import Network
from gridnet.lab.policies import Firewall, Nat, OneToOneNat, Open, Policy
from gridnet.lab.site import Cluster, Site

__all__ = [
    "Call",
    "Cluster",
    "Firewall",
    "Host",
    "Lab",
    "LabError",
    "LabUnavailableError",
    "Link",
    "Nat",
    "Network",
    "OneToOneNat",
    "Open",
    "Policy",
    "Site",
    "caller",
]
