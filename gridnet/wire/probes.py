"""What a member may ask on another's port 0. Each probe gets one answer, in order."""

from typing import Annotated

from msgspec import Meta

from gridnet.address import Method
from gridnet.wire.codec import Duration, Label, Message, Name, Text
from gridnet.wire.control import MAX_HOPS

MAX_FILLER = 64 * 1024
MAX_PROBE_MESSAGE = MAX_FILLER + 1024


class Echo(Message, frozen=True):
    """Answered with `Filler`. Its two sizes make it a ping, a large packet, an upload or a download."""

    filler: bytes = b""
    answer_size: Annotated[int, Meta(ge=0, le=MAX_FILLER)] = 0


class Filler(Message, frozen=True):
    filler: bytes


class Introduce(Message, frozen=True):
    pass


class Introduction(Message, frozen=True):
    host: Label
    tcp_ports: Label  # the setting, as it would be typed; empty if any port will do
    router_round_trip: Duration | None


class Visit(Message, frozen=True):
    """Connect to that member's port 0, as if for the first time. Answered with `Visited` or `Missed`."""

    name: Name


class Visited(Message, frozen=True):
    method: Method
    routers: Annotated[tuple[Label, ...], Meta(max_length=MAX_HOPS + 1)]
    connect_seconds: Duration
    round_trip: Duration
    large_packets_pass: bool


class Missed(Message, frozen=True):
    reason: Text


Probe = Echo | Introduce | Visit
ProbeAnswer = Filler | Introduction | Visited | Missed
