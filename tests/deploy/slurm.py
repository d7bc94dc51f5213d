"""A real Slurm on a cluster of the lab: munged, slurmctld on the frontend, and a slurmd on each node."""

import getpass
import os
import subprocess
from pathlib import Path

from tests.grid import wait_until

CORES = 2  # of each node, whatever the machine has


def start_slurm(cluster, folder):
    """The daemons end with the lab. The frontend's commands find them through SLURM_CONF."""
    folder, frontend, user = Path(folder), cluster.frontend, getpass.getuser()
    (folder / "state").mkdir(parents=True)
    nodes = (f"NodeName={node.name} NodeAddr={node.address} CPUs={CORES}" for node in cluster.nodes)
    settings = [
        f"ClusterName={frontend.name}",
        f"SlurmctldHost={frontend.name}({frontend.links[1].address})",
        f"SlurmUser={user}",
        f"SlurmdUser={user}",
        f"AuthInfo=socket={folder}/munge",
        f"StateSaveLocation={folder}/state",
        f"SlurmdSpoolDir={folder}/spool-%n",
        f"SlurmctldPidFile={folder}/slurmctld.pid",
        f"SlurmdPidFile={folder}/%n.pid",
        f"SlurmctldLogFile={folder}/slurmctld.log",
        f"SlurmdLogFile={folder}/%n.log",
        "ProctrackType=proctrack/linuxproc",
        "SelectType=select/cons_tres",
        "SelectTypeParameters=CR_CPU",
        "SlurmdParameters=config_overrides",
        "SchedulerParameters=batch_sched_delay=0,sched_interval=1",
        "MailProg=/bin/true",
        "MessageTimeout=60",
        "KillWait=5",
        *nodes,
        "PartitionName=usual Nodes=ALL Default=YES",
        "PartitionName=closed Nodes=ALL State=DOWN",
    ]
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    for host in frontend, *cluster.nodes:
        host.env["SLURM_CONF"] = folder / "slurm.conf"

    def start(host, *command):
        host.popen(as_lab_owner(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=folder)

    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder / kind}" for kind in ("key", "pid", "seed", "log")]
    start(frontend, "munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
    wait_until((folder / "munge").exists)
    start(frontend, "slurmctld", "-D")
    frontend.wait_for_port(6817)
    for node in cluster.nodes:
        start(node, "slurmd", "-D", "-N", node.name)
    ask = as_lab_owner(["sinfo", "--noheader", "--Node", "--partition=usual", "--format=%T"])
    wait_until(lambda: frontend.run(ask).stdout.split() == ["idle"] * len(cluster.nodes), folder, 60)


def allocations(frontend):
    """The jobs that Slurm has queued, runs, or is still ending."""
    return frontend.run(as_lab_owner(["squeue", "--noheader", "--format=%i"])).stdout.split()


def as_lab_owner(command):
    """The root of a user namespace can't switch users, so Slurm mustn't think that it is root."""
    if os.geteuid() == 0:
        return list(command)
    return ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}", *command]
