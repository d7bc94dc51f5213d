"""How soon a new connection works after a public router has died, while the other one lives."""

import time

from tests.grid import reach

# The first pair's route passes through a public router. The others are attached to one.
PAIRS = [("east-1", "west-1"), ("cafe", "campus"), ("home", "east-1")]


async def _moment_of_echo(factory, name):
    await reach(factory, name, 1000)
    return time.monotonic()


def failover_seconds(grid, rounds):
    """For each way to die, the times from the death to an echo. Each `connect` is called only once."""
    seconds = {"killed": [], "frozen": []}
    for number in range(rounds):
        for death, times in seconds.items():
            dialler, target = PAIRS[number % len(PAIRS)]
            node = grid.nodes[dialler]
            (name, *_) = [each for each in node.do(reach, target).routers if each in ("north", "south")]
            router = grid.routers[name]
            links, died = router.count("linked to"), time.monotonic()
            router.kill() if death == "killed" else router.host.freeze()
            times.append(node.do(_moment_of_echo, target) - died)
            if death == "frozen":
                router.kill()
            router.start()
            router.wait_for("linked to", times=links + 3)
            time.sleep(1)  # for the nodes that the next round doesn't involve to settle too
    return seconds
