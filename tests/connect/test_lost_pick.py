import socket

from gridnet.transport.handshake import Offer
from tests.support import exchange, stream_pair, two_nodes


async def test_a_resumable_stream_survives_the_loss_of_its_very_first_record(router, monkeypatch):
    def lose(offer):
        monkeypatch.setattr(Offer, "pick", pick)
        offer.sock.shutdown(socket.SHUT_RDWR)

    async with two_nodes("direct") as (alice, listener):
        pick = Offer.pick
        monkeypatch.setattr(Offer, "pick", lose)
        await exchange(*await stream_pair(alice, listener, resume=True), b"all of it" * 1000)
