import random

from gridnet.lab import Firewall, Nat
from tests.engine.grid import PATIENCE, bytes_through, start_hub, start_workers

SIZE = 6_000_000


def test_a_mirror_crosses_from_behind_nat_to_a_closed_site_once(lab, folder):
    start_hub(lab)
    laptop = lab.site("home", Nat()).host("laptop")
    site = lab.site("das", Firewall())
    start_workers("p", {site.host(name): f"--site das --attribute {name}" for name in ("one", "two")})
    (folder / "data").write_bytes(data := random.Random(2).randbytes(SIZE))
    tasks = (f'[[task]]\nrequires = "{name}"\nget = {{ out = "{name}" }}\n' for name in ("one", "two"))
    (folder / "job.toml").write_text(
        f'grid = "hostname; tail -c 9 data > out"\nmirror = "data"\n{"".join(tasks)}'
    )
    done = laptop.run(["gridnet", "map", "--pool=p", f"--job={folder}/job.toml"], timeout=PATIENCE)
    assert done.stdout == "one\ntwo\n"
    assert (folder / "one").read_bytes() == (folder / "two").read_bytes() == data[-9:]
    assert SIZE < bytes_through(laptop)[1] < 1.8 * SIZE
