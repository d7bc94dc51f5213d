"""`gridnet router` as an administrator runs it."""

import os
import re
import signal
import socket
import subprocess
import urllib.request

import psutil
import pytest
import trio

import gridnet
from gridnet.transport.contacts import read_contacts
from gridnet_router import open_router
from tests.grid import wait_until
from tests.support import GRIDNET, eventually, exchange, read_to_end, router_process, stream_pair, two_nodes


async def test_the_log_says_who_relayed_how_much_to_whom():
    async with router_process() as router, two_nodes("relay") as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener)
        await dialled.send_all(bytes(100_000))
        await dialled.aclose()
        await read_to_end(accepted)
        await eventually(
            lambda: re.search(r"relayed alice to bob: 100\d{3} bytes there and \d+ back", router.log)
        )


async def test_sigterm_lets_open_relays_finish(home):
    async with router_process() as router, two_nodes("relay") as (alice, listener):
        pair = await stream_pair(alice, listener)
        router.terminate()
        await eventually(lambda: "waiting for 1 relays" in router.log and not read_contacts(home))
        async with open_router("successor", listen=router.address):
            assert (await stream_pair(alice, listener))[0].path.routers == ("successor",)
            await exchange(*pair, bytes(1_000_000))
            await pair[0].aclose()
            assert await router.wait() == 0


async def test_a_second_signal_ends_the_router_at_once(home):
    (home / "config.toml").write_text("[router]\ndrain_seconds = 3600\n")
    async with router_process() as router, two_nodes("relay") as (alice, listener):
        dialled, _ = await stream_pair(alice, listener)
        router.terminate()
        await eventually(lambda: "signal again" in router.log)
        router.send_signal(signal.SIGINT)
        assert await router.wait() == 0
        with pytest.raises(trio.BrokenResourceError):
            await dialled.receive_some()


async def test_metrics():
    with socket.create_server(("127.0.0.1", 0)) as vacancy:
        port = vacancy.getsockname()[1]
    async with router_process(f"--metrics={port}"), two_nodes("relay") as (alice, listener):
        await exchange(*await stream_pair(alice, listener), bytes(100_000))
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            figures = dict(re.findall(r"^gridnet_(\w+) (.*)", response.read().decode(), re.MULTILINE))
    assert (figures["nodes"], figures["relays_total"]) == ("2.0", "1.0")
    assert 200_000 < float(figures["relayed_bytes_total"]) < 201_000


def test_detaching(home):
    command = [*GRIDNET, "router", "--detach", "--listen"]
    daemon = psutil.Process(int(subprocess.check_output([*command, "127.0.0.1:0"], timeout=60)))
    try:
        assert os.getsid(daemon.pid) == daemon.pid
        (contact,) = read_contacts(home).values()
        (log,) = home.glob("*.log")
        assert "listens on" in log.read_text() and not log.stat().st_mode & 0o077
        second = subprocess.run([*command, str(contact.endpoints[0])], capture_output=True, text=True)
        assert second.returncode == 1
        assert re.fullmatch(r"gridnet: can't listen on .*in use.*--listen\n", second.stderr)
    finally:
        daemon.terminate()
    wait_until(lambda: not read_contacts(home))


async def test_a_peer_that_is_down_is_reported_and_linked_when_it_comes(home):
    async with router_process() as first:
        pass
    async with open_router("edge", listen="127.0.0.1:0", peers=[first.address]) as edge:
        assert edge.report().complaints == (f"can't link to {first.address}: Connection refused",)
        for _ in range(2):
            async with open_router("hub", listen=first.address):
                await eventually(lambda: [link.name for link in edge.report().links] == ["hub"])
                assert not edge.report().complaints
            await eventually(lambda: not edge.report().links)


async def test_stale_contact_files_are_passed_over_and_cleared(home):
    async with router_process():
        pass
    (home / "routers" / "damaged.json").write_text("{")
    (stale,) = read_contacts(home)
    async with gridnet.open_factory() as factory:
        assert not factory.attached
        async with open_router("hub", listen="127.0.0.1:0"):
            await eventually(lambda: factory.attached)
            assert not stale.exists()


async def test_of_two_holders_of_a_name_the_older_keeps_it_when_grids_join(router, nursery):
    async with (
        open_router("island", listen="127.0.0.1:0") as island,
        gridnet.open_factory("bob", routers=router.address) as older,
        gridnet.open_factory("bob", routers=island.address) as younger,
    ):
        nursery.start_soon(island.keep_linked, router.address)
        await younger.wait_name_lost()
        assert older.attached and not younger.attached
