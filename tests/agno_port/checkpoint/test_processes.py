"""Small versions of the experiments with many processes, and proof that their judges can fail."""

import random

import pytest

from benchmarks.durability import kills, races, recovery
from benchmarks.durability.witness import judged
from benchmarks.durability.workers import run_together
from tests.agno_port.arms import THREAD, Arm


def test_a_kill_loses_no_finished_step(place, tmp_path):
    verdict = kills.kill_repeatedly(place, tmp_path / "side", 4, random.Random(1))

    assert (verdict.breaks, verdict.faults) == (4, [])


@pytest.mark.parametrize("kind", ["SQLite"])
def test_the_judge_of_kills_sees_a_run_that_saves_only_at_its_end(place, tmp_path):
    verdict = kills.kill_repeatedly(place, tmp_path / "side", 2, random.Random(1), durability="exit")

    assert any("a finished step ran again" in fault for fault in verdict.faults)


@pytest.mark.parametrize(
    ("side_log", "saved", "fault"),
    [
        ("0 0 a, 1 0 b, 1 1 c, break, 1 1 d", "abd", None),
        ("0 0 a, 1 0 b, break, 0 0 c, 1 0 d", "cd", "a finished step ran again"),
        ("0 0 a, 0 0 b", "b", "a finished step ran again"),
        ("1 0 a, 1 1 b, 1 2 c, 1 3 d, break, 1 0 e, 1 1 f, 1 2 g, 1 3 h", "efgh", "repeated 4 tasks"),
        ("0 0 a, 1 0 b", "b", "last ticket"),
        ("0 0 a, break, 0 0 b", "a", "last ticket"),
        ("0 0 a, break, 0 0 b", "ab", "last ticket"),
    ],
)
def test_the_judge_of_kills_allows_only_running_tasks_to_repeat(side_log, saved, fault):
    faults = judged(side_log.split(", "), list(saved)).faults

    assert [fault in found for found in faults] == ([True] if fault else [])


@pytest.mark.parametrize("policy", ["optimistic", "pessimistic", "merge"])
def test_racing_processes_make_the_tables_and_lose_no_accepted_update(place, policy, tmp_path):
    race = races.race(place, policy, tmp_path, processes=3, updates=3)

    assert race.is_sound, race
    assert race.accepted == 9
    assert policy == "optimistic" or race.refused == 0


def test_the_judge_of_races_sees_langgraph_lose_updates(tmp_path):
    assert races.race_on_langgraph(tmp_path, processes=4, updates=6).lost > 0


def test_a_dead_holders_thread_is_taken_over(place, tmp_path):
    _, verdict = recovery.takeover(place, tmp_path / "side", conflicts="pessimistic", lease_seconds=0.2)

    assert (verdict.breaks, verdict.faults) == (1, [])


@pytest.mark.parametrize("kind", ["SQLite"])
def test_a_new_interpreter_resumes_from_the_log(place):
    took = recovery.restart(place, steps=20)  # it raises if a line is missing

    assert 0 < took.resuming < took.process


@pytest.mark.parametrize("kind", ["PostgreSQL", "Redis"])
def test_a_saver_opened_before_a_fork_serves_parent_and_children(open_saver):
    saver = open_saver()
    graph = Arm("native", False).graph("> a").compile(checkpointer=saver)

    def work(name):
        for count in range(1, 6):
            assert graph.invoke({"log": []}, {"configurable": {"thread_id": name}})["log"] == ["a"] * count
        saver.close()

    run_together(lambda: work("x"), lambda: work("y"))
    assert graph.invoke({"log": []}, THREAD) == {"log": ["a"]}
    assert saver.list_threads() == ["1", "x", "y"]
