"""The grid that the faults fall on: two public routers, and six sites that need every method."""

import subprocess

from gridnet.lab import Firewall, Nat, Open
from tests.grid import NodeProcess, wait_until

POOL = "chaos"
DEAD_PATH = 5  # seconds, so that streams give up on some outages and sit others out
GATEWAYS = {"cloud": Open(), "campus": Firewall(), "home": Nat(), "cafe": Nat(ports="random")}


class Service:
    """A gridnet command that has a host to itself, and is started again after each kill."""

    def __init__(self, host, folder, *arguments, env=None):
        self.host = host
        self.log = folder / f"{host.name}.log"
        self._command, self._env = ["gridnet", *arguments], env
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self._logged = log.tell()
            self._process = self.host.popen(
                self._command, stdout=log, stderr=subprocess.STDOUT, env=self._env
            )

    def kill(self):
        self.host.kill()
        self._process.wait()
        self._process = None

    def retry(self):
        """A worker that starts during an outage gives up, and says why. Its user would try again."""
        if self._process and self._process.poll():
            said = self.log.read_text()[self._logged :]
            if "gridnet: " in said and "serving pool" not in said:
                self.start()

    def count(self, text):
        return self.log.read_text().count(text)

    def wait_for(self, text, times=1):
        wait_until(lambda: self.count(text) >= times, self.log, seconds=120)

    def failures(self):
        if self._process.poll() is not None:
            yield f"{self.host.name} has ended by itself: see {self.log}"
        if self.count("Traceback"):
            yield f"{self.host.name} printed a traceback: see {self.log}"


class Grid:
    def __init__(self, lab, folder):
        (folder / "config.toml").write_text(f"[timeouts]\ndead_path = {DEAD_PATH}\n")
        lab.env["GRIDNET_HOME"] = str(folder)
        self._folder = folder
        north, south, self.master = lab.host("north"), lab.host("south"), lab.host("master")
        self.master.run("gridnet init")
        self.public = f"{north.address},{south.address}"
        sites = {name: lab.site(f"{name}-site", policy) for name, policy in GATEWAYS.items()}
        clusters = [lab.cluster(name, Firewall(), nodes=2) for name in ("east", "west")]

        self.routers = {"north": self._router(north), "south": self._router(south, north)}
        self.routers |= {each.frontend.name: self._router(each.frontend, north, south) for each in clusters}
        for name, router in self.routers.items():
            router.wait_for("linked to", times=3 if name in ("north", "south") else 2)

        outside = {"GRIDNET_ROUTERS": self.public}
        self.nameserver = Service(lab.host("nameserver"), folder, "nameserver", env=outside)
        self.workers = {
            host.name: Service(host, folder, "worker", "--pool", POOL, "--workers", "1", env=env)
            for host, env in [
                (sites["campus"].host("campus-worker"), outside),
                (sites["home"].host("home-worker"), outside),
                (clusters[0].nodes[1], None),
            ]
        }
        self.nodes = {name: NodeProcess(site.host(name), self.public) for name, site in sites.items()}
        self.nodes |= {each.nodes[0].name: NodeProcess(each.nodes[0]) for each in clusters}

        sites |= {each.frontend.name: each.site for each in clusters}
        self.gateways = {name: site.gateway for name, site in sites.items() if name != "cloud"}
        self.links = {name: site.uplink for name, site in sites.items()}
        hosts = [north, south, self.master, *(each.nodes[0] for each in clusters)]
        self.links |= {host.name: host.link for host in hosts}

    @property
    def services(self):
        return [*self.routers.values(), *self.workers.values(), self.nameserver]

    def retry_workers(self):
        for worker in self.workers.values():
            worker.retry()

    def _router(self, host, *peers):
        options = [word for peer in peers for word in ("--peer", peer.address)]
        return Service(host, self._folder, "router", "--name", host.name, *options)
