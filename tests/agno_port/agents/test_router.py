import json

import pytest

from agno_port.agents import AdaptiveRouter
from benchmarks.router import changing, differing, simulate


def play(router, rounds=60):
    choices = []
    for number in range(rounds):
        situation = ["退款", "parcel"][number % 2]
        choices.append(router.choose(situation))
        router.learn(situation, choices[-1], number % 7 / 3)
    return choices


def test_a_seed_fixes_the_choices_and_a_stored_router_goes_on_alike():
    first, second, other = (AdaptiveRouter(["a", "b", "c"], seed=s, exploration=0.5) for s in (1, 1, 2))
    assert play(first) == play(second) != play(other)

    restored = AdaptiveRouter.from_json("\ufeff" + first.to_json())

    assert play(restored) == play(first)
    assert restored.to_json() == first.to_json()


def test_a_later_reward_outweighs_a_smaller_one_now():
    router = AdaptiveRouter(["quick", "thorough"], exploration=0, discount=0.5)
    router.learn("diagnosed", "quick", 10)
    router.learn("new", "quick", 1)
    router.learn("new", "thorough", -1, "diagnosed")

    assert router.values("new") == {"quick": 1, "thorough": 4}
    assert (router.choose("new"), router.choose("new", among=["quick"])) == ("thorough", "quick")
    assert router.choose("diagnosed") == "thorough"  # untried there


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_the_best_fixed_routes_with_its_exploration_counted(seed):
    steady, shifting = simulate(differing, seed, 3000), simulate(changing, seed, 6000)

    assert steady.best_agent < steady.router < steady.best_table
    assert shifting.best_agent <= shifting.best_table < shifting.router


@pytest.mark.parametrize(
    "damage",
    [{"version": 2}, {"table": []}, {"table": {"s": {"z": [1, 1]}}}, {"table": {"s": {"a": ["1", 1]}}}],
)
def test_a_damaged_or_newer_file_is_refused(damage):
    stored = json.loads(AdaptiveRouter(["a"]).to_json()) | damage

    with pytest.raises(ValueError, match="not a stored router"):
        AdaptiveRouter.from_json(json.dumps(stored))


@pytest.mark.parametrize("lesson", [("s", "z", 1), ("s", "a", float("nan")), (1, "a", 1), ("s", "a", 1, 2)])
def test_a_bad_lesson_teaches_nothing(lesson):
    router = AdaptiveRouter(["a"])

    with pytest.raises((TypeError, ValueError)):
        router.learn(*lesson)
    assert router.to_json() == AdaptiveRouter(["a"]).to_json()
