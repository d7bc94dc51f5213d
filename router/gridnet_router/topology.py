"""The graph of routers, from their link states, and the cheapest routes through it. No I/O."""

import heapq

from gridnet.wire.control import MAX_HOPS, LinkState

MAX_ROUTERS = 1024
DOUBTFUL_COST = 100.0  # a link that has gone quiet is used only where there is no other

Route = tuple[bytes, ...]


class Topology:
    def __init__(self, own: bytes) -> None:
        self.states: dict[bytes, LinkState] = {}
        self._own = own
        self._trees: dict[bool, dict[bytes, tuple[float, Route]]] = {}

    def update(self, state: LinkState) -> bool:
        """Take in a link state, and say whether it was news that should be passed on."""
        known = self.states.get(state.id)
        if known.serial >= state.serial if known else len(self.states) >= MAX_ROUTERS:
            return False
        self.states[state.id] = state
        self._trees.clear()
        return True

    def route(self, to: bytes, *, relaying: bool = False) -> Route | None:
        """The routers after this one on the way to `to`; if `relaying`, only those that relay."""
        found = self._tree(relaying).get(to)
        return found[1] if found else None

    def reachable(self, *, promptly: bool = False) -> set[bytes]:
        """The other routers to which there is a route; if `promptly`, one without a doubtful link."""
        limit = DOUBTFUL_COST if promptly else float("inf")
        return {router for router, (cost, route) in self._tree(False).items() if route and cost < limit}

    def strays(self) -> set[bytes]:
        return self.states.keys() - self._tree(False).keys()

    def _tree(self, relaying: bool) -> dict[bytes, tuple[float, Route]]:
        if relaying not in self._trees:
            self._trees[relaying] = self._dijkstra(relaying)
        return self._trees[relaying]

    def _dijkstra(self, relaying: bool) -> dict[bytes, tuple[float, Route]]:
        tree: dict[bytes, tuple[float, Route]] = {}
        frontier: list[tuple[float, bytes, Route]] = [(0, self._own, ())]
        while frontier:
            cost, router, route = heapq.heappop(frontier)
            if router in tree:
                continue
            tree[router] = cost, route
            if router not in self.states or len(route) == MAX_HOPS:
                continue
            for neighbour, outward in self.states[router].costs.items():
                other = self.states.get(neighbour)
                # A dead router's last word still lists its links, so a link counts only if both ends do.
                if other and router in other.costs and (other.relaying or not relaying):
                    step = max(outward, other.costs[router])
                    heapq.heappush(frontier, (cost + step, neighbour, (*route, neighbour)))
        return tree
