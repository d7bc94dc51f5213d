import random

import pytest

from gridnet.steal.victims import Victims


def among(candidates, sample_size):
    victims = Victims(sample_size)
    for candidate in candidates:
        victims.add(candidate)
    return victims


def test_one_request_is_under_way_at_a_time():
    victims = among("abc", 3)
    asked = victims.choose(0)
    assert victims.choose(0.1) is None
    victims.answered(asked, again=False)
    assert victims.choose(0.1) in set("abc") - {asked}


def test_a_silent_victim_is_passed_over():
    victims = among("ab", 2)
    asked = victims.choose(0)
    assert {asked, victims.choose(victims.deadline)} == {"a", "b"}


def test_a_thief_in_a_large_pool_asks_few_and_then_waits_for_an_offer():
    victims, asked = among(range(1, 1000), 4), []
    while victim := victims.choose(0):
        asked.append(victim)
        victims.answered(victim, again=False)
    assert len(set(asked)) == len(asked) == 4
    victims.answered(asked[2], again=True)
    assert victims.choose(0) == asked[2]


@pytest.mark.parametrize(("candidates", "fewest", "most"), [(50, 4, 6), (1000, 2, 3)])
def test_a_starving_thief_tries_strangers_ever_less_often(candidates, fewest, most):
    random.seed(1)
    victims, now, asked = among(range(1, candidates), 1), 0, 0
    while now < 100:
        while victim := victims.choose(now):
            asked += 1
            victims.answered(victim, again=False)
        now = victims.deadline
    assert fewest <= asked <= most


def test_a_victim_that_has_gone_is_replaced():
    victims = among("ab", 1)
    asked = victims.choose(0)
    victims.remove(asked)
    assert {asked, victims.choose(0)} == {"a", "b"}
