import os
import socket

from gridnet.lab import Firewall, Nat, caller
from tests.engine.grid import PATIENCE, bytes_through, start_hub, start_workers

SIZE = 20_000_000


def test_data_goes_from_server_to_server_and_avoids_a_thin_link(lab):
    start_hub(lab)
    home = lab.site("home", Nat())
    laptop = home.host("laptop")
    near, sink = map(lab.site("das", Firewall()).host, ["near", "sink"])
    thin = lab.host("thin")
    for link in (thin.link, home.uplink):
        link.limit(4)
    start_workers("p", {near: "--attribute source", thin: "--attribute source", sink: "--attribute sink"})

    def client():
        from gridnet.mapping import Mapper, task

        make = task(output=SIZE, requires="source")(lambda: (socket.gethostname(), os.urandom(SIZE)))
        use = task(output=100, requires="sink")(lambda made: (made[0], len(made[1])))
        with Mapper("p") as mapper:
            for name in ("source", "sink"):
                mapper.call(task(requires=name)(int))
            caller.send("measured")
            caller.receive()
            with mapper.group() as group:
                used = [group.submit(use, group.submit(make)) for _ in range(2)]
            return [each.result() for each in used]

    call = laptop.start(client)
    call.receive(timeout=PATIENCE)
    before = bytes_through(laptop)[0]
    call.send("go")
    assert call.result(timeout=PATIENCE) == [("near", SIZE)] * 2
    assert bytes_through(laptop)[0] - before < SIZE / 10
