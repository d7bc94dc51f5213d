import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.probes import connect, passes, round_trip


@pytest.fixture(params=[0, 0.001], ids=["plain", "delayed"])
def ends(lab, request):
    """A site's uplink, and two hosts that it lies between."""
    site = lab.site("site", delay=request.param)
    return site.uplink, site.host("inside"), lab.host("outside")


def transfer(sender, receiver, size):
    data = random.Random(1).randbytes(size)
    with ThreadPoolExecutor() as pool:
        pool.submit(sender.sendall, data)
        assert receiver.makefile("rb").read(size) == data


def test_delay_applies_each_way_and_can_change(lab):
    site = lab.site("site", delay=0.1)
    near, far = connect(site.host("inside"), lab.host("outside"))
    assert round_trip(near, far) >= 0.2
    site.uplink.delay(0.005)
    assert 0.01 <= min(round_trip(near, far) for _ in range(10)) < 0.2
    transfer(near, far, 5_000_000)


def test_rate_limit_applies_each_way_and_can_be_lifted(ends):
    link, inside, outside = ends
    link.limit(40)
    near, far = connect(inside, outside)
    for sender, receiver in (near, far), (far, near):
        started = time.monotonic()
        transfer(sender, receiver, 1_000_000)
        assert time.monotonic() - started > 0.19
    link.limit(None)
    assert "tbf" not in link._host.tc("qdisc show")
    transfer(near, far, 1_000_000)


def test_cut_is_silent_and_a_connection_outlives_it(ends):
    link, inside, outside = ends
    near, far = connect(inside, outside)
    link.cut()
    assert not passes(near, far) and not passes(far, near)
    link.restore()
    near.settimeout(10)
    far.settimeout(10)
    assert near.recv(1) == far.recv(1) == b"x"


@pytest.mark.parametrize("outward", [True, False])
def test_only_large_packets_vanish(ends, outward):
    link, inside, outside = ends
    link.drop_larger_than(1400)
    pair = connect(inside, outside)[:: 1 if outward else -1]
    assert passes(*pair, bytes(1400 - 52))
    assert not passes(*pair, bytes(1400 - 51))
    inside.ip("link set eth0 mtu 1400")
    transfer(*connect(inside, outside)[:: 1 if outward else -1], 1_000_000)


def test_loss_takes_its_share(ends):
    link, inside, outside = ends
    link.lose(0.5)
    with inside.socket(type=socket.SOCK_DGRAM) as sender, outside.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("", 9))
        receiver.settimeout(0.5)
        for _ in range(200):
            sender.sendto(b"x", (outside.address, 9))
        received = 0
        with pytest.raises(TimeoutError):
            while receiver.recv(1):
                received += 1
    assert 55 < received < 145  # six standard deviations
