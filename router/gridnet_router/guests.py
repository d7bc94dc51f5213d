"""The router's end of a node's control link."""

from contextlib import suppress

import trio

from gridnet.errors import ProtocolError
from gridnet.logs import ThrottledLog
from gridnet.tasks import open_service_nursery
from gridnet.transport.gate import HANDSHAKE_SECONDS
from gridnet.transport.link import LINK_LOST, Link
from gridnet.transport.stream import Stream
from gridnet.wire.control import Advertise, Ask, Claim, FromNode, Ping, Pong, Relay, Signal
from gridnet_router.directory import Directory, Guest
from gridnet_router.mesh import Mesh
from gridnet_router.switch import Switch

MAX_NODE_MESSAGE = 128 * 1024
_QUESTIONS_AT_ONCE = 256
_PINGS_PER_SECOND = 30  # from all nodes together, as far as `_LONGEST_INTERVAL` allows
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.5, 30


class Guests:
    def __init__(self, mesh: Mesh, directory: Directory, switch: Switch) -> None:
        self._mesh = mesh
        self._directory = directory
        self._switch = switch
        self._log = ThrottledLog()

    async def serve(self, stream: Stream, observed: str) -> None:
        link = Link(stream, FromNode, limit=MAX_NODE_MESSAGE)
        try:
            async with link.running():
                with trio.fail_after(HANDSHAKE_SECONDS):
                    claim = await link.receive()
                if not isinstance(claim, Claim):
                    raise ProtocolError("its first message is not a claim")
                guest = self._directory.guest_for(claim, link, observed)
                try:
                    await self._host(guest)
                finally:
                    self._directory.remove(guest)
        except (ProtocolError, trio.TooSlowError) as error:
            self._log.warning(f"dropped the node at {observed}: {error or 'it claimed no name'}")
        except LINK_LOST:
            pass

    async def _host(self, guest: Guest) -> None:
        link = guest.link
        if denied := await self._directory.admit(guest):
            await link.send(denied)
            return
        link.post(self._pong())
        questions = trio.Semaphore(_QUESTIONS_AT_ONCE)
        async with open_service_nursery() as nursery:
            async for message in link:
                guest.stirred.announce()
                match message:
                    case Ping():
                        link.post(self._pong())
                    case Advertise():
                        guest.advert = message.advert
                    case Ask():
                        await questions.acquire()
                        nursery.start_soon(self._answer, link, message, questions)
                    case Signal() | Relay():
                        self._switch.from_node(guest, message)
                    case Claim():
                        raise ProtocolError("it claimed a second name")

    async def _answer(self, link: Link, ask: Ask, questions: trio.Semaphore) -> None:
        with suppress(ProtocolError):
            link.post(await self._switch.answer(ask))
        questions.release()

    def _pong(self) -> Pong:
        """A small grid notices a frozen router within a second or two; a large one doesn't keep it busy."""
        interval = min(max(_SHORTEST_INTERVAL, len(self._directory) / _PINGS_PER_SECOND), _LONGEST_INTERVAL)
        return Pong(interval, next((peer.outside for peer in self._mesh.peers if peer.outside), None))
