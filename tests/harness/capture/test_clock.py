"""The clock and random draws, as app code meets them live and in a replay."""

import datetime
import random
import time
import uuid

import pytest

from harness.check.verdict import Status
from harness.formats import recording
from harness.formats.readings import drawn_ids
from harness.values.thaw import thaw
from tests.harness.project import Project

EMPTY = {"notes": []}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("timely"), "timely")
    project.began = time.time()
    project.record("timely:main", input={}, TZ="Asia/Shanghai")
    project.ended = time.time()
    return project


@pytest.fixture(scope="module")
def facts(project):
    facts = project.trace().result["facts"]
    return {name: thaw(fact) for name, fact in facts.items() if name != "defaults"}


def port(project, name, *changes):
    source = project.read("timely.py")
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    project.write(f"{name}.py", source)
    return project.judge(f"{name}.py:main")


def edited(project, name, change):
    """A copy of the scenario, with its recording changed."""
    for file, text in project.files().items():
        project.write(f"{name}/{file}", text)
    recorded = recording.load(project.root / name / "recording.json")
    change(recorded)
    project.write(f"{name}/recording.json", recording.dumps(recorded))
    return project.judge(scenario=name)


def test_both_engines_replay_it_exactly_in_another_time_zone(project, facts):
    verdict = project.judge()

    assert verdict.status is Status.PARITY, verdict.finding
    assert facts["zone"][0].endswith("+08:00")


def test_a_machine_that_lacks_the_zone_uses_its_offset(project):
    verdict = edited(project, "zoneless", lambda taken: setattr(taken.readings.zone, "name", "No/Such"))

    assert verdict.status is Status.PARITY, verdict.finding


def test_the_live_run_sees_the_true_moving_clock(project, facts):
    assert project.began < facts["began"] <= facts["zone"][1] < project.ended
    assert facts["took"] >= 0.02 and facts["waited"] >= 0.2
    assert abs(facts["now"] - facts["utc"] - datetime.timedelta(hours=8)).total_seconds() < 60
    assert facts["subclass"][0] == "Moment" and facts["tuples"][2] == "1970"


def test_a_library_sees_the_real_clock_and_real_chance_in_a_replay(project):
    logs = project.read("libraries.log"), project.written_in_replays("libraries.log")
    live, replayed = (log.splitlines()[0].split(".") for log in logs)

    assert int(replayed[0]) > int(live[0]) and replayed[2] != live[2]


def test_the_apps_own_seed_gives_what_it_always_gives(facts):
    generator = random.Random(42)

    assert facts["seeded"] == [generator.random(), generator.randint(1, 1000)]


def test_no_two_places_draw_the_same(facts):
    draws = [facts[f"branch {index}"] for index in range(3)] + facts["threads"] + facts["tasks"]
    draws += [*facts["calls"][::2], *facts["attempts"], *facts["asked"]]

    assert len({draw[2] for draw in draws}) == len({draw[3] for draw in draws}) == len(draws)
    assert (draws[0][3].version, facts["draws"][2].version) == (4, 1)


def test_polling_does_not_bloat_the_recording(project):
    sequences = recording.load(project.root / "s/recording.json").readings.sequences

    assert len(sequences["0/polls#0"].clocks["monotonic"]) <= 2002


def test_ids_that_the_app_drew_are_known_as_generated(project, facts):
    readings = recording.load(project.root / "s/recording.json").readings
    drawn = {str(facts["threads"][0][3]), f"call_{facts['asked'][2][3].hex[:8]}"}

    assert drawn_ids(readings, drawn | {"greeting-12345678"}) == drawn


def test_a_port_that_reads_more_often_goes_on_from_the_recorded_time(project):
    more = (
        '    return {"facts": {"waited": time.monotonic() - began}}',
        "    waited, until = time.monotonic() - began, time.time() + 0.05\n"
        "    while time.time() < until:\n"
        "        pass\n"
        f"    assert time.time() < {project.ended}\n"
        '    return {"facts": {"waited": waited}}',
    )
    verdict = port(project, "eager", more)

    assert verdict.status is Status.PARITY, verdict.finding


@pytest.mark.parametrize(
    ("change", "node"),
    [
        (("    now = datetime.datetime.now()", "    now = datetime.datetime.utcnow()"), "reads"),
        (("SEED = 42", "SEED = 43"), "seeds"),
        (('f"branch {index}": taken()', 'f"branch {index}": taken() and taken()'), "branch"),
    ],
)
def test_a_port_that_reads_or_draws_something_else_diverges(project, change, node):
    verdict = port(project, f"wrong_{node}", change)

    assert (verdict.status, verdict.finding.place.node) == (Status.DIVERGED, node)


def test_a_recording_without_readings_gets_the_real_clock(tmp_path):
    project, node = Project(tmp_path), "def reads(state):\n    return {'notes': [time.time()]}\n"
    project.write("app.py", f"import time\nfrom outside import chain\n{node}graph = chain(reads)\n")
    project.record("app:graph", input=EMPTY)
    verdict = edited(project, "older", lambda taken: setattr(taken, "readings", None))

    assert (verdict.status, verdict.finding.place.node) == (Status.STALE, "reads")


NUMERIC = """
import random, secrets
from outside import chain

random.seed(1)

def draws(state):
    import numpy, pandas
    from numpy.random import default_rng, rand

    notes = [rand(), default_rng().random(), numpy.random.normal(size=2).tolist()]
    notes += [str(pandas.Timestamp.now()), pandas.Series(range(99)).sample(5).tolist()]
    numpy.random.seed(3)
    return {"notes": [*notes, numpy.random.rand(), default_rng(3).random(), random.random()]}

graph = chain(draws)
"""


def test_numpy_and_pandas_replay_and_each_recording_draws_afresh(tmp_path):
    import numpy

    project = Project(tmp_path)
    project.write("numeric.py", NUMERIC)
    project.record("numeric:graph", input=EMPTY)
    project.record("numeric:graph", input=EMPTY, out="again")
    first, second = (project.trace(name).result["notes"] for name in ("s", "again"))

    assert all(one != other for one, other in zip(first[:5], second[:5], strict=True))
    assert first[5:7] == [numpy.random.RandomState(3).rand(), numpy.random.default_rng(3).random()]
    assert first[7] == second[7]  # the app seeded it on import


def test_an_app_can_repeat_its_own_draws_and_seed_a_generator_later(tmp_path):
    project = Project(tmp_path)
    project.write(
        "app.py",
        "import random\nfrom outside import chain\n"
        "def twice(source):\n"
        "    state, first = source.getstate(), source.random()\n"
        "    source.setstate(state)\n"
        "    second = source.random()\n"
        "    source.seed(5)\n"
        "    return [first, second, source.random()]\n"
        "def draws(state):\n    return {'notes': [twice(random), twice(random.Random())]}\n"
        "graph = chain(draws)\n",
    )
    project.record("app:graph", input=EMPTY)

    for first, second, seeded in project.trace().result["notes"]:
        assert first == second and seeded == random.Random(5).random()


def test_the_systems_own_randomness_stays_unpredictable(tmp_path):
    project = Project(tmp_path)
    draws = "[secrets.token_hex(), os.urandom(16).hex(), random.SystemRandom().random()]"
    project.write(
        "safe.py",
        "import os, random, secrets\nfrom outside import chain\n"
        f"def draws(state):\n    print(*{draws}, file=open('draws.log', 'a'))\ngraph = chain(draws)\n",
    )
    project.record("safe:graph", input=EMPTY)

    assert len(set((project.read("draws.log") + project.written_in_replays("draws.log")).split())) == 6


def test_an_id_that_the_app_drew_is_not_demanded_of_a_port(tmp_path):
    project = Project(tmp_path)
    source = (
        "import uuid\nfrom langchain_core.messages import AIMessage\nfrom outside import chain\n"
        "from langgraph.graph import MessagesState\n"
        "def greets(state):\n    return {'messages': [AIMessage('hi', id=str(uuid.uuid4()))]}\n"
        "graph = chain(greets, state=MessagesState)\n"
    )
    project.write("app.py", source)
    project.write("port.py", source.replace("uuid.uuid4()", "uuid.uuid4() and uuid.uuid4()"))
    project.record("app:graph", input={"messages": []})

    assert project.judge("port.py:graph").status is Status.PARITY


@pytest.mark.skipif(not hasattr(uuid, "uuid7"), reason="new in Python 3.14")
def test_uuids_that_hold_the_time_replay_and_keep_their_order(tmp_path):
    project = Project(tmp_path)
    project.write(
        "app.py",
        "from uuid import uuid6, uuid7, uuid8\nfrom outside import chain\n"
        "def draws(state):\n"
        "    return {'notes': [[str(make()) for _ in range(20)] for make in (uuid6, uuid7, uuid8)]}\n"
        "graph = chain(draws)\n",
    )
    began = time.time()
    project.record("app:graph", input=EMPTY)
    sixes, sevens, eights = drawn = project.trace().result["notes"]

    assert project.judge().candidate.result["notes"] == drawn
    assert [uuid.UUID(ids[0]).version for ids in drawn] == [6, 7, 8]
    assert (sixes, sevens) == (sorted(sixes), sorted(sevens))
    assert began <= uuid.UUID(sevens[0]).time / 1000 <= time.time()
    assert 0 < uuid.uuid6().time - uuid.UUID(sixes[0]).time < 60 * 10**7
    readings = recording.load(project.root / "s" / "recording.json").readings
    assert len(drawn_ids(readings, sixes + sevens + eights)) == 60
