import itertools
import random
from statistics import fmean

from gridnet.mapping.heuristic import HOME, Link, Problem, Stored, Work


def links(count, link):
    return [[link(source, target) for target in range(count + 1)] for source in range(count + 1)]


def random_problem(seed, tasks=5, servers=3):
    chance = random.Random(seed)
    works = [
        Work(
            cost=10 ** chance.uniform(-1, 1),
            output=10 ** chance.uniform(5, 8),
            servers=chance.sample(range(servers), chance.choice([1, servers, servers, servers])),
            needs=chance.sample(range(number), chance.randint(0, min(number, 3))),
            upload=10 ** chance.uniform(2, 7),
        )
        for number in range(tasks)
    ]
    speeds = [chance.uniform(0.5, 4) for _ in range(servers)]
    return Problem(
        works, speeds, [0] * servers, links(servers, lambda *_: Link(0.01, 10 ** chance.uniform(6, 8)))
    )


def exhaustive(problem):
    """The best of every assignment in every order that the dependencies allow."""
    orders = [
        order
        for order in itertools.permutations(range(len(problem.tasks)))
        if all(
            order.index(need) < order.index(number)
            for number in order
            for need in problem.tasks[number].needs
        )
    ]
    assignments = itertools.product(*(task.servers for task in problem.tasks))
    return min(
        problem.seconds(problem.lay_out(order, servers)) for servers in assignments for order in orders
    )


def test_it_is_close_to_exhaustive_search():
    problems = [random_problem(seed) for seed in range(60)]
    ratios = [problem.seconds(problem.solve()) / exhaustive(problem) for problem in problems]
    assert min(ratios) > 0.999999
    assert fmean(ratios) < 1.01 and max(ratios) < 1.2


def test_a_large_plan_can_be_carried_out():
    problem = random_problem(0, tasks=300, servers=10)
    slots = problem.solve()
    for task, slot in zip(problem.tasks, slots, strict=True):
        assert slot.server in task.servers
        assert all(slots[need].end <= slot.start for need in task.needs)
    assert all(
        one.server != other.server or one.end <= other.start
        for one, other in itertools.pairwise(sorted(slots))
    )


def test_the_model_by_hand():
    table = links(2, lambda source, target: Link(1, 10))
    table[1][HOME] = Link(2, 1)
    first = Work(cost=8, output=30, servers=[0], upload=10)  # arrives at 2, and waits for the server until 3
    second = Work(
        cost=8, output=5, servers=[1], needs=[0], stored=[Stored(0, 90)]
    )  # 7, +1 for the order, +10
    problem = Problem([first, second], speeds=[2, 4], free_at=[3, 0], links=table)
    assert (slots := problem.solve()) == [(0, 3, 7), (1, 18, 20)]
    assert problem.seconds(slots) == 27


def test_the_largest_task_gets_the_fastest_server():
    parallel = [Work(cost, 1, [0, 1, 2]) for cost in (1, 2, 10)]
    problem = Problem(
        [*parallel, Work(1, 1, [3], [0, 1, 2])], [1, 2, 10, 1], [0] * 4, links(4, lambda *_: Link(0, 1e9))
    )
    assert [slot.server for slot in problem.solve()] == [0, 1, 2, 3]


def test_a_slower_server_wins_if_it_saves_moving_the_data():
    tasks = [Work(2, 1000, [0, 1]), Work(1, 1, [1], [0])]
    problem = Problem(tasks, [2, 1], [0, 0], links(2, lambda *_: Link(0, 100)))
    assert [slot.server for slot in problem.solve()] == [1, 1]
