"""Members, lossy connections and crashing nameservers in any order, without I/O: there is one history."""

import itertools
from collections import Counter, deque

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from gridnet.pool import protocol
from gridnet.pool.errors import ExpelledError, RefusedError
from gridnet.pool.history import Verdict
from gridnet.pool.ledger import Ledger
from gridnet.pool.member import Member
from gridnet.pool.replica import Replica

TIMEOUT = 10.0
names = st.sampled_from("ab")
wishes = st.one_of(
    st.builds(protocol.Stand, names),
    st.builds(protocol.Withdraw, names),
    st.builds(protocol.Register, names, st.binary(max_size=1)),
    st.builds(protocol.Unregister, names),
    st.builds(protocol.Signal, names, st.just(())),
    st.just(protocol.Terminate()),
)
anyone = st.integers(0, 20)


def over_the_wire(message, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=kind)


class Node:
    def __init__(self, id):
        self.me = Member(id, f"node-{id}", "site", 1, "3.11", False, (), TIMEOUT)
        self.replica = Replica("pool", self.me)
        self.inbox = None  # what is on its way to the node, while it has a connection
        self.greeted = False
        self.seen = {}  # version: position, events, state
        self.asked = []
        self.answered = []
        self.leaving = False

    def receive(self, message):
        outcomes = list(self.replica.receive(over_the_wire(message, protocol.ToMember)))
        self.answered += [each.number for each in outcomes if isinstance(each, Verdict)]
        if isinstance(message, protocol.Batch | protocol.Snapshot):
            history = self.replica.history
            events = [each for each in outcomes if not isinstance(each, Verdict)]
            state = list(history.members), repr(history.elections), dict(history.registry), history.terminated
            is_batch = isinstance(message, protocol.Batch)
            self.seen[history.position.version] = history.position, events if is_batch else None, state


class Grid(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.ids = itertools.count(1)
        self.nodes = {}
        self.expelled = []
        self.restart_nameserver()

    def pick(self, index):
        return list(self.nodes.values())[index % len(self.nodes)]

    def dispatch(self):
        for ids, message in self.ledger.outbox:
            for id in ids:
                if (node := self.nodes.get(id)) and node.greeted:
                    node.inbox.append(message)
        self.ledger.outbox.clear()

    def connect(self, node):
        node.inbox, node.greeted = deque(), False
        node.replica.connected()

    def upload(self, node):
        if node.inbox is None:
            self.connect(node)
        while node.replica.outbox:
            message = over_the_wire(node.replica.outbox.pop(0), protocol.ToNameserver)
            if isinstance(message, protocol.Hello):
                node.greeted = True
                self.ledger.hello(message.member, message.position, self.now)
            else:
                self.ledger.receive(node.me.id, message, self.now)
            self.dispatch()

    def download(self, node, count):
        while node.inbox and count and node.me.id in self.nodes:
            count -= 1
            try:
                node.receive(node.inbox.popleft())
            except (ExpelledError, RefusedError):
                self.expelled.append(node)
                self.remove(node)
            if node.replica.has_left:
                self.remove(node)

    def cut(self, node):
        if node.greeted:
            self.ledger.disconnected(node.me.id, 1.0, self.now)
        node.inbox, node.greeted = None, False

    def remove(self, node):
        self.cut(node)
        del self.nodes[node.me.id]

    @initialize(count=st.integers(0, 4))
    def found(self, count):
        for _ in range(count):
            self.join()
        self.calm(2)

    @rule()
    def join(self):
        node = Node(next(self.ids))
        self.nodes[node.me.id] = node
        self.upload(node)

    @precondition(lambda self: self.nodes)
    @rule(index=anyone, wish=wishes)
    def ask(self, index, wish):
        node = self.pick(index)
        if node.replica.admitted and not node.leaving:
            node.asked.append(node.replica.request(wish))
            self.upload(node)

    @precondition(lambda self: self.nodes)
    @rule(index=anyone, count=st.integers(1, 5))
    def talk(self, index, count):
        node = self.pick(index)
        self.download(node, count)
        if node.me.id in self.nodes:
            node.replica.beat()
            self.upload(node)

    @precondition(lambda self: self.nodes)
    @rule(index=anyone, how=st.sampled_from(["cut", "cut", "kill", "leave"]))
    def trouble(self, index, how):
        node = self.pick(index)
        if how == "cut":
            self.cut(node)
        elif how == "kill":
            self.remove(node)
        elif node.replica.admitted and not node.leaving:
            node.leaving = True
            node.replica.leave()

    @rule(seconds=st.sampled_from([0.05, 0.5, 3.0, 8.0]))
    def wait(self, seconds):
        self.now += seconds
        self.ledger.tick(self.now)
        if self.ledger.due <= self.now:
            self.ledger.flush()
        self.dispatch()

    @rule()
    def restart_nameserver(self):
        self.ledger = Ledger(next(self.ids), started=self.now, settle=1.0, now=self.now)
        for node in self.nodes.values():
            node.inbox, node.greeted = None, False

    def calm(self, seconds):
        for _ in range(seconds * 2):
            for node in list(self.nodes.values()):
                node.replica.beat()
                self.upload(node)
                self.download(node, 1000)
            self.wait(0.5)

    @rule()
    def a_restart_in_calm_costs_nobody_their_place(self):
        """Also when the last batch has reached only some."""
        self.calm(2 * int(TIMEOUT) + 4)
        before = list(self.ledger.history.members)
        if before:
            self.ask(0, protocol.Signal("last words", ()))
            self.wait(0.5)
            self.download(self.pick(len(before) - 1), 1000)
            self.restart_nameserver()
            self.calm(3)
            assert list(self.ledger.history.members) == before

    @invariant()
    def one_position_means_one_state_and_one_list_of_events(self):
        for a, b in itertools.combinations(self.nodes.values(), 2):
            for version in a.seen.keys() & b.seen.keys():
                if a.seen[version][0] == b.seen[version][0]:
                    assert a.seen[version][2] == b.seen[version][2]
                    events = a.seen[version][1], b.seen[version][1]
                    assert None in events or events[0] == events[1]

    @invariant()
    def requests_count_once_and_in_order(self):
        for node in self.nodes.values():
            assert node.answered == node.asked[: len(node.answered)]

    def teardown(self):
        """Once the trouble stops, the survivors are the pool, and they never saw different things."""
        self.calm(2 * int(TIMEOUT) + 4)
        assert Counter(self.ledger.history.members.keys()) == Counter(self.nodes.keys())
        positions = {}
        for node in self.nodes.values():
            assert not node.leaving
            assert node.answered == node.asked
            assert node.replica.history.snapshot() == self.ledger.history.snapshot()
            assert list(node.seen) == list(range(min(node.seen), max(node.seen) + 1))
            for version, (position, _, _) in node.seen.items():
                assert positions.setdefault(version, position) == position
        self.one_position_means_one_state_and_one_list_of_events()


TestOneHistory = Grid.TestCase
TestOneHistory.settings = settings(
    max_examples=150, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
