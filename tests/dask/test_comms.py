"""Dask's contract for a comm. Its own `tcp://` runs the same tests, as the oracle."""

import asyncio
import logging
import os
from contextlib import asynccontextmanager

import numpy
import pytest
from distributed.comm import CommClosedError, connect, get_address_host, listen, resolve_address
from distributed.comm.core import FatalCommClosedError
from distributed.protocol import Serialized, to_serialize

import gridnet.asyncio
from gridnet.dask import GridnetBackend, Via
from tests.background.fixtures import PAYLOAD, under_asyncio, until

pytestmark = pytest.mark.usefixtures("grid")


@pytest.fixture(params=["tcp://127.0.0.1", "gridnet://"])
def place(request):
    return request.param


@asynccontextmanager
async def comm_pair(place, **options):
    accepted = asyncio.Queue()
    async with listen(place, accepted.put, **options) as listener:
        one = await connect(listener.contact_address)
        other = await accepted.get()
        try:
            yield one, other
        finally:
            one.abort()
            other.abort()


@under_asyncio
async def test_every_method_carries_messages(only):
    async with comm_pair("gridnet://sched:8786") as (one, other):
        await one.write({"op": "put", "data": to_serialize(PAYLOAD)})
        await other.write(await other.read())
        assert (await one.read() == {"op": "put", "data": PAYLOAD}) is True
        assert one.extra_info["method"] == other.extra_info["method"] == only
        assert one.peer_address == other.local_address == "gridnet://sched:8786"


@under_asyncio
async def test_messages_of_every_shape_keep_their_order(place):
    sizes = [0, 1, 65535, 65536, 65537, 2**20 + 1, 0, 3]
    messages = [{"parts": [to_serialize(PAYLOAD[:size]) for size in sizes[:count]]} for count in range(9)]
    async with comm_pair(place) as (one, other):
        await asyncio.gather(*(one.write({"number": number}) for number in range(500)))
        for message in messages:
            await one.write(message)
        assert [(await other.read())["number"] for _ in range(500)] == list(range(500))
        for count in range(9):
            assert (list((await other.read())["parts"]) == [PAYLOAD[:size] for size in sizes[:count]]) is True


@under_asyncio
async def test_arrays_arrive_writable_and_aligned(place):
    sharded = numpy.arange(9_000_000)  # Dask cuts it at 64 MiB
    square = numpy.arange(90_000.0).reshape(300, 300)
    arrays = [numpy.ones(3, "u1"), numpy.arange(5.0), numpy.empty((0, 4)), square.T, square[::2], sharded]
    async with comm_pair(place) as (one, other):
        await one.write([to_serialize(array) for array in arrays])
        for sent, received in zip(arrays, await other.read(), strict=True):
            assert numpy.array_equal(sent, received)
            assert received.flags.writeable and received.flags.aligned


@under_asyncio
async def test_a_scheduler_can_leave_data_serialised(place):
    async with comm_pair(place, deserialize=False) as (one, other):
        await one.write({"data": to_serialize(numpy.arange(100_000))})
        message = await other.read()
        assert isinstance(message["data"], Serialized)
        await other.write(message)
        assert (await one.read())["data"].sum() == sum(range(100_000))


@under_asyncio
async def test_close_delivers_what_was_written(place):
    async with comm_pair(place) as (one, other):
        await one.write(to_serialize(PAYLOAD * 8))
        await one.write("last")
        closing = asyncio.ensure_future(one.close())
        assert (await other.read() == PAYLOAD * 8) is True
        assert await other.read() == "last"
        await closing
        with pytest.raises(CommClosedError):
            await other.read()
        assert one.closed() and other.closed()
        for use in one.read(), one.write("more"), other.write("more"):
            with pytest.raises(CommClosedError):
                await use


@under_asyncio
async def test_an_idle_comm_learns_that_the_other_end_has_gone(place):
    """Dask's connection pool asks this before it lends a comm out again."""
    async with comm_pair(place) as (one, other):
        other.abort()
        await until(one.closed)


@pytest.mark.parametrize("closer", [0, 1], ids=["own end", "other end"])
@under_asyncio
async def test_closing_ends_a_waiting_read(place, closer):
    async with comm_pair(place) as comms:
        reading = asyncio.create_task(comms[0].read())
        await asyncio.sleep(0)
        await comms[closer].close()
        with pytest.raises(CommClosedError):
            await reading


@under_asyncio
async def test_a_cancelled_read_closes_the_comm(place):
    async with comm_pair(place) as (one, other):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(one.read(), 0.01)
        assert one.closed()
        await until(other.closed)


@under_asyncio
async def test_half_a_message_is_never_delivered(place):
    async with comm_pair(place, allow_offload=False) as (one, other):
        await other.write(to_serialize(bytes(60_000_000)))
        other.abort()
        with pytest.raises(CommClosedError):
            await one.read()


@under_asyncio
async def test_a_stopped_listener_refuses(place):
    async with listen(place, print) as listener:
        address = listener.contact_address
    with pytest.raises(OSError, match="Timed out trying to connect"):
        await connect(address, timeout=0.3)


@under_asyncio
async def test_dask_cannot_turn_encryption_off():
    async with await gridnet.asyncio.start_server(print, "clear", 80, encrypt=False):
        with pytest.raises(ConnectionRefusedError, match="both ends must agree"):
            await GridnetBackend().get_connector().connect("clear:80", encrypt=False)
    async with listen("gridnet://sched:80", print, encrypt=False):
        with pytest.raises(ConnectionRefusedError, match="both ends must agree"):
            await gridnet.asyncio.open_connection("sched", 80, encrypt=False)


@under_asyncio
async def test_a_wrong_key_fails_at_once(grid, tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDNET_HOME", str(tmp_path / "other"))
    gridnet.keys.load_keys(tmp_path / "other", joining=False)
    with pytest.raises(FatalCommClosedError, match="key"):
        await connect("gridnet://sched:8786", timeout=3600, **Via(grid.address).get_connection_args("client"))


@under_asyncio
async def test_via_names_the_routers(grid, monkeypatch):
    monkeypatch.setenv("GRIDNET_METHODS", "relay")
    monkeypatch.setenv("GRIDNET_ROUTERS", "127.0.0.1:1")
    via = Via(grid.address)
    async with listen("gridnet://sched:80", lambda comm: comm.close(), **via.get_listen_args("scheduler")):
        comm = await connect("gridnet://sched:80", **via.get_connection_args("client"))
        assert comm.extra_info == {"method": "relay", "routers": ["hub"]}
        comm.abort()


@under_asyncio
async def test_the_reason_for_a_long_wait_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr("gridnet.dask.backend._QUIET_SECONDS", 0)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    caplog.set_level(logging.WARNING, "distributed")
    connector = GridnetBackend().get_connector()
    for _ in range(2):
        with pytest.raises(gridnet.ConnectError) as raised:
            await connector.connect("shed:8786")
    assert caplog.text.count(f"gridnet://shed:8786: {raised.value.reason}") == 1


@under_asyncio
async def test_a_name_that_cannot_exist_fails_at_once():
    with pytest.raises(ValueError, match="not a usable name"):
        await connect("gridnet://my sched:8786", timeout=3600)


@under_asyncio
async def test_a_made_up_name_tells_the_machine():
    async with listen("gridnet://127.0.0.1:0", print) as listener:
        assert os.uname().nodename.lower().startswith(get_address_host(listener.contact_address)[:3])
    assert resolve_address("gridnet://Sched.grid:8786") == "gridnet://sched:8786"
