"""Every parser as a function of bytes, with valid samples. The property tests and tools/fuzz share them.

Whatever the bytes, a parser returns or raises a `GridnetError`.
"""

import hmac
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import trio

from gridnet.address import Address, Attempt, Endpoint, Method, Outcome, parse_router
from gridnet.bag import load_job
from gridnet.deploy.sites import read_sites
from gridnet.keys import load_keys
from gridnet.pool import history, letters, protocol
from gridnet.pool.shipping import Packed
from gridnet.settings import load_settings
from gridnet.transport import sockets
from gridnet.transport.channel import Channel, frame
from gridnet.transport.contacts import read_contacts
from gridnet.transport.proxy import Proxy, open_tunnel, proxy_for
from gridnet.tunnels import socks
from gridnet.tunnels.connection import LocalConnection
from gridnet.tunnels.targets import parse_services, parse_target
from gridnet.wire import control, discovery, members, preamble, probes
from gridnet.wire.codec import decode, encode
from gridnet.wire.ledger import Ledger
from gridnet.wire.noise import HandshakeState
from gridnet.wire.records import Opener, Sealer

KEY, TOKEN = bytes(range(32)), bytes(range(16))
ENDPOINT, ENDPOINT6 = Endpoint("192.0.2.7", 20000), Endpoint("2001:db8::7", 20000)
PLACE, HOLDER = control.Place(TOKEN, "bob", TOKEN), control.Holder("bob", TOKEN, 1)
ADVERT = members.Advert("bob", TOKEN, (ENDPOINT, ENDPOINT6), ENDPOINT, members.Nat.NONE, 0.01)
SIGNAL = control.Signal(PLACE, PLACE, Method.SPLICE, TOKEN, b"sealed")
RELAY = control.Relay(PLACE, "alice", TOKEN, (TOKEN,), ("hub",))
FOUND = control.Found(PLACE, "site", b"sealed")
POSITION = protocol.Position(1, 2, 3)


class Parser(NamedTuple):
    parse: Callable[[bytes], object]
    samples: list[bytes]


def messages(expected, *samples):
    return Parser(partial(decode, expected=expected), [encode(sample) for sample in samples])


def text(parse, *samples):
    return Parser(lambda data: parse(os.fsdecode(data)), [sample.encode() for sample in samples])


def in_a_home(name, read, *samples):
    def parse(data):
        with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, GRIDNET_HOME=home):
            file = Path(home, name)
            file.parent.mkdir(exist_ok=True)
            file.touch(0o600)
            file.write_bytes(data)
            return read(Path(home))

    return Parser(parse, [sample.encode() for sample in samples])


def fixed_size(parse, size):
    return lambda data: parse(data[:size].ljust(size, b"\0"))


def read_hello(data):
    state = HandshakeState(KEY, b"", initiator=False)
    return state.read_message(data), state.write_message(b"")


def read_datagram(data):
    """Signed here, or nothing would get past the signature."""
    return discovery.verify(data + hmac.digest(KEY, data, "sha256"), KEY)


def read_frames(data):
    ledger = Ledger()
    ledger.write(b"sent")
    ledger.next_frames()
    ledger.feed(data)
    ledger.rewind()
    return ledger.read(1000), ledger.next_frames()


def sample_frames():
    ledger = Ledger()
    ledger.write(b"some data")
    ledger.ending = True
    return ledger.next_frames() + ledger.closing_frame()


def read_channel(data):
    class Source:
        chunks = iter([data[:3], data[3:], b""])

        async def receive_some(self):
            return next(self.chunks)

    async def read():
        return [message async for message in Channel(Source(), control.FromNode)]

    return trio.run(read)


def read_proxy_variable(url):
    with mock.patch.dict(os.environ, https_proxy=url.replace("\0", ""), no_proxy=""):
        return proxy_for(ENDPOINT)


def from_a_socket(read, *samples):
    def parse(data):
        theirs, ours = socket.socketpair()
        with theirs, ours, suppress(ConnectionError):  # how a sender that stops short, or refuses, shows
            theirs.sendall(data)
            theirs.shutdown(socket.SHUT_WR)
            return trio.run(read, sockets.prepared(ours))

    return Parser(parse, list(samples))


PARSERS = {
    "preamble": Parser(
        fixed_size(preamble.decode_preamble, preamble.PREAMBLE_SIZE), [preamble.Preamble(1, TOKEN).encode()]
    ),
    "answer": Parser(
        fixed_size(preamble.decode_answer, preamble.ANSWER_SIZE),
        [preamble.encode_answer(preamble.Status.WRONG_KEY, b"why")],
    ),
    "noise": Parser(read_hello, [HandshakeState(KEY, b"", initiator=True).write_message(b"hello")]),
    "records": Parser(
        lambda data: Opener(KEY).open(memoryview(data), memoryview(bytearray(9))),
        [Sealer(KEY).seal(b"payload")],
    ),
    "channel": Parser(read_channel, [frame(control.Ping()) + frame(control.Advertise(b"sealed"))]),
    "hello": messages(members.Hello, members.Hello("alice", "bob", TOKEN, 80, resume=TOKEN)),
    "welcome": messages(members.Welcome | members.Refusal, members.Welcome(("hub",)), members.Refusal("no")),
    "router-hello": messages(control.RouterHello, control.RouterHello(control.Role.ROUTER, TOKEN, "hub")),
    "router-welcome": messages(control.RouterWelcome, control.RouterWelcome(TOKEN, "hub", ENDPOINT)),
    "from-node": messages(
        control.FromNode,
        control.Claim(HOLDER, "site", b""),
        control.Ask(1, control.Find("bob")),
        SIGNAL,
        RELAY,
    ),
    "to-node": messages(
        control.ToNode, control.Pong(1, ENDPOINT), control.Answer(1, (FOUND,)), control.Denied("no", True)
    ),
    "between-routers": messages(
        control.BetweenRouters,
        control.LinkState(TOKEN, 1, True, {TOKEN: 0.1}),
        control.Routed(TOKEN, (TOKEN,), control.Holders((HOLDER,))),
    ),
    "advert": messages(members.Advert, ADVERT),
    "signal": messages(
        members.Request | members.Reply,
        members.CallBack(ADVERT, 0.1),
        members.SpliceOffer(ENDPOINT, members.Opening(True, 2), 0.1),
        members.Progress((Attempt(Method.DIRECT, "", "there", Outcome.REFUSED),), False),
    ),
    "envelope": Parser(
        lambda data: members.Envelopes(KEY).open(data, b"", members.Advert),
        [members.Envelopes(KEY).seal(ADVERT, b"")],
    ),
    "discovery": Parser(read_datagram, [discovery.sign(discovery.Presence(TOKEN, (ENDPOINT,)), KEY)[:-32]]),
    "probe": messages(probes.Probe, probes.Echo(b"filler", 10), probes.Visit("bob")),
    "resumable-frames": Parser(read_frames, [sample_frames()]),
    "to-nameserver": messages(protocol.ToNameserver, protocol.Request(1, 1, protocol.Register("key", b""))),
    "to-member": messages(protocol.ToMember, protocol.Batch(POSITION, 0, b"")),
    "pool-changes": Parser(history.decode_changes, [history.encode_list([protocol.Gone(1, True)])]),
    "letters": Parser(
        lambda data: list(letters.Decoder().feed(data)),
        [b"".join(letters.Letter("tag", Packed([b"pickle"], [b"buffer"]), number=1).encode(0))],
    ),
    "address": text(Address.parse, str(Address("bob", 80, (ENDPOINT, ENDPOINT6)))),
    "router-address": text(parse_router, "hub:443", "[2001:db8::7]", "ssh://me@frontend:2222/4000"),
    "proxy-variable": text(read_proxy_variable, "http://me:secret@proxy:3128", "proxy:3128"),
    "proxy-reply": from_a_socket(
        lambda sock: open_tunnel(sock, Proxy(ENDPOINT, ""), ENDPOINT),
        b"HTTP/1.1 200 OK\r\nVia: proxy\r\n\r\n",
    ),
    "socks-request": from_a_socket(
        lambda sock: socks._hear_request(LocalConnection(sock)), b"\5\1\0\5\1\0\3\10bob.grid\0\x50"
    ),
    "tunnel-target": text(parse_target, "bob.grid:80"),
    "tunnel-service": text(lambda service: parse_services([service]), "80=db:5432"),
    "job-file": in_a_home(
        "job.toml",
        lambda home: load_job(home / "job.toml"),
        'mirror = ["m"]\n[[task]]\ninputs = [1, "a b"]\ngrid = "x \'{}\' $(y {/.})"\nget = { a = "{}.b" }\n',
    ),
    "sites-file": in_a_home(
        "sites.toml",
        lambda home: read_sites(home / "sites.toml"),
        'time = "2h"\n[beta]\nhost = "me@beta:22"\nworkers = 4\nattributes = { gpu = true }\n',
    ),
    "key-file": in_a_home("key", load_keys, f"gridnet-grid-key-1:{KEY.hex()}\n"),
    "contact-file": in_a_home(
        "routers/hub.json", read_contacts, '{"endpoints":[["192.0.2.7",17878]],"host":"hub","pid":7}'
    ),
    "settings-file": in_a_home(
        "config.toml",
        lambda home: load_settings(),
        'routers = ["hub:443"]\ntcp_ports = "20000-20100"\nmethods = "direct"\nsite = "lab"\n',
        'forbid_networks = ["10.0.0.0/8", "docker*"]\noutside_address = "192.0.2.7"\ndiscover = true\n',
        "[timeouts]\nconnect = 2.5\n[router]\nrelay = false\nmax_nodes = 10\n",
    ),
}
