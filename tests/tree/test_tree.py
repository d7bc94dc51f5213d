import pytest
import trio

from gridnet import tree
from gridnet.pool import PoolError
from tests.pool.helpers import eventually, open_grid


class Dealer(tree.Node):
    """Hands out numbers, and takes back those of a child that leaves."""

    def __init__(self, count, meanwhile):
        self.todo, self.out, self.done = list(range(count)), {}, []
        self.count, self.meanwhile, self.left = count, meanwhile, []

    async def start(self):
        await self.meanwhile(self)
        await eventually(lambda: len(self.done) >= self.count)
        return sorted(self.done)

    async def on_message(self, child, message):
        if message != "more":
            self.out[child].remove(message[0])
            return self.done.append(message[1])
        await eventually(lambda: self.todo)
        self.out[child].append(self.todo.pop())
        return self.out[child][-1]

    def on_join(self, child):
        self.out[child] = []

    def on_leave(self, child):
        self.left.append(child)
        self.todo += self.out.pop(child)


class Foreman(tree.Node):
    """Passes everything on. It would lose the work of a child that left on its own."""

    async def on_message(self, child, message):
        if message != "more":
            return await self.parent.send(message)
        return await self.parent.call("more")


class Squarer(tree.Node):
    async def start(self):
        while True:
            number = await self.parent.call("more")
            await trio.sleep(0.01)
            await self.parent.send((number, await self.compute(pow, number, 2)))


async def test_each_site_has_one_submaster_and_the_tree_is_repaired():
    async with open_grid() as grid:
        owner = await grid.member(site="home")
        workers = [await grid.worker(site=site) for site in "aabbb"]

        async def meanwhile(master):
            await eventually(lambda: len(master.children) == 2 and master.done)
            assert sorted(child.site for child in master.children) == ["a", "b"]
            doomed = [worker for worker in workers if worker.me in master.children]
            for worker in doomed:
                await grid.stop(worker)
            await grid.worker(site="c")
            await eventually(lambda: len(master.left) == 2 and len(master.children) == 3)
            assert set(master.left) == {worker.me for worker in doomed}
            assert sorted(child.site for child in master.children) == ["a", "b", "c"]

        result = await tree.run(owner, master=Dealer(400, meanwhile), submaster=Foreman(), worker=Squarer())
        assert result == [number**2 for number in range(400)]


async def test_without_submasters_workers_are_the_masters_children():
    async with open_grid() as grid:
        owner = await grid.member()
        first, _ = await grid.worker(), await grid.worker()

        async def meanwhile(master):
            await eventually(lambda: len(master.children) == 2)
            await grid.stop(first)

        assert await tree.run(owner, master=Dealer(50, meanwhile), worker=Squarer()) == [
            n**2 for n in range(50)
        ]


async def test_a_broadcast_reaches_every_layer_and_a_retained_one_also_latecomers():
    class Relay(tree.Node):
        async def on_message(self, child, message):
            await self.parent.send(message)

    class Echo(tree.Node):
        async def on_broadcast(self, message):
            await self.parent.send((self.pool.me.name, message))

    class Master(tree.Node):
        async def start(self):
            self.children.broadcast("kept", retain=True)
            await eventually(lambda: len(heard) == 2)
            self.children.broadcast("passing")
            await eventually(lambda: len(heard) == 4)
            await grid.worker("late", site="a")
            await eventually(lambda: len(heard) == 5)

        async def on_message(self, child, message):
            heard.append(message)

    async with open_grid() as grid:
        owner, heard = await grid.member(), []
        await grid.worker("one", site="a")
        await grid.worker("two", site="a")
        await tree.run(owner, master=Master(), submaster=Relay(), worker=Echo())
        assert set(heard) == {("late", "kept")} | {
            (n, m) for n in ("one", "two") for m in ("kept", "passing")
        }


async def test_futures_overlap_and_exceptions_travel_both_ways():
    class Master(tree.Node):
        async def start(self):
            await trio.sleep_forever()

        async def on_message(self, child, number):
            started.append(number)
            await eventually(lambda: len(started) == 3)
            return 6 // number

    class Worker(tree.Node):
        async def start(self):
            a, b, c = map(self.parent.future, [2, 3, 0])
            try:
                await c
            except ZeroDivisionError:
                raise KeyError(await a, await b) from None

    async with open_grid() as grid:
        owner, started = await grid.member(), []
        await grid.worker()
        with pytest.raises(KeyError, match="3, 2"):
            await tree.run(owner, master=Master(), worker=Worker())
        assert started == [2, 3, 0]
        with pytest.raises(TypeError, match="worker must be an instance"):
            await tree.run(owner, master=Master(), worker=Worker)


async def test_dealt_jobs_count_once_while_workers_and_submasters_come_and_go():
    class Master(tree.Node):
        async def start(self):
            return await self.children.deal(range(0, 600, 20))

    class Site(tree.Node):
        capacity = 2

        async def on_job(self, first):
            return await self.children.deal(range(first, first + 20))

    class Worker(tree.Node):
        async def on_job(self, number):
            await trio.sleep(0.01)
            return number, self.pool.me.name

    async def churn():
        for index in 2, 0, 0, 3:
            await trio.sleep(0.15)
            await grid.stop(workers[index])
            workers.append(await grid.worker(site=workers.pop(index).me.site))

    async with open_grid() as grid, trio.open_nursery() as nursery:
        owner = await grid.member()
        workers = [await grid.worker(site=site) for site in "abab"]
        nursery.start_soon(churn)
        blocks = await tree.run(owner, master=Master(), submaster=Site(), worker=Worker())
        assert [number for block in blocks for number, _ in block] == list(range(600))
        assert len({name for block in blocks for _, name in block}) > 4


async def test_a_jobs_exception_is_raised_by_deal():
    class Master(tree.Node):
        async def start(self):
            with pytest.raises(ZeroDivisionError):
                await self.children.deal([1, 0, 2])
            return await self.children.deal([2, 3])

    class Worker(tree.Node):
        def on_job(self, number):
            return 6 // number

    async with open_grid() as grid:
        owner, _ = await grid.member(), await grid.worker()
        assert await tree.run(owner, master=Master(), worker=Worker()) == [3, 2]


async def test_a_job_that_stops_every_worker_it_runs_on_raises():
    class Master(tree.Node):
        async def start(self):
            await self.children.deal(["poison"])

        async def on_message(self, child, _):
            grid.nursery.start_soon(replace)

    class Worker(tree.Node):
        async def on_job(self, job):
            await self.parent.send("here")
            await trio.sleep_forever()

    async def replace():
        new = await grid.worker()
        workers.append(new)
        await grid.stop(workers.pop(0))

    async with open_grid() as grid:
        owner, workers = await grid.member(), [await grid.worker()]
        with pytest.raises(PoolError, match="10 nodes in a row died with the job 'poison'"):
            await tree.run(owner, master=Master(), worker=Worker())
