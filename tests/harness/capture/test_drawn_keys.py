"""Nothing in a scenario's files gives back a key that the app drew, or confirms a password."""

import hashlib
import random
import re
import shutil
from pathlib import Path

import pytest

from harness.capture.nondeterminism.drawn_secrets import Draw, draws_behind
from harness.check.verdict import Status
from harness.formats import recording
from tests.harness.project import Project

HOOK = "Qx7Lm2Vb9Kd4Rt6Yp1Zs8Wn3"
KEYS_DRAWN = 13


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("minting"), "minting")
    environ = {"ERP_PASSWORD": "admin", "ALERT_WEBHOOK_URL": f"https://chat.example/in/{HOOK}"}
    project.recorded = project.record("minting:graph", input={"notes": []}, **environ)
    return project


def port(project, name, old, new):
    assert old in project.read("minting.py")
    project.write(f"{name}.py", project.read("minting.py").replace(old, new))
    return project.judge(f"{name}.py:graph")


def test_it_replays_on_both_engines_with_no_variable_set(project):
    verdict = project.judge()

    assert verdict.status is Status.PARITY, verdict.finding
    assert f"Removed {KEYS_DRAWN + 4} secrets." in project.recorded.output


def test_the_files_hold_no_secret_and_all_ordinary_text(project):
    stored = "".join(project.files().values())
    environment = recording.load(project.root / "s/recording.json").environment

    assert not re.search(rf'{HOOK}|Summer|"password": "(?!<secret)', stored)
    assert hashlib.sha256(b"Summer2024!").hexdigest()[:8] not in stored
    assert environment.secrets["ERP_PASSWORD"] == recording.SecretShape()
    assert "erp.example/<secret:ERP_PASSWORD>/admin" in stored and "example/admin" not in stored
    assert "Write a test for the admin page." in stored and '"user": "admin"' in stored


def test_a_replay_draws_none_of_the_live_keys_again(project):
    shown = port(project, "peek", "keep.invoke({", "print(key[::-1]) or keep.invoke({").candidate
    live, again = project.read("keys.log").split(), "".join(shown.written.printed.values()).split()

    assert len(live) == len(again) == KEYS_DRAWN
    for key, other in zip(live, again, strict=True):
        assert sum(a == b for a, b in zip(key, other, strict=True)) < len(key) * 0.6
        assert sorted(key) != sorted(other)


def test_few_seeds_are_stored_in_a_run_that_draws_often(project):
    readings = recording.load(project.root / "s/recording.json").readings

    assert readings.seed is None
    assert len(readings.sequences["0/mints#0"].draws["random"]) < 1100


@pytest.mark.parametrize("seed", range(5))
def test_only_the_draws_behind_a_secret_are_found_among_thousands(seed):
    source = random.Random(seed)
    results = [("gauss", source.gauss(0, 1)) for _ in range(2500)]
    results += [("choice", source.choice("0123456789")) for _ in range(6)] + [("random", source.random())]
    draws = [Draw.of("random", slot, *result) for slot, result in enumerate(results)]
    drawn = [
        "".join(sign for _, sign in results[2500:2506]),
        hashlib.md5(str(results[-1][1]).encode()).hexdigest(),
    ]
    others = ["1234", *(source.randbytes(32).hex() for _ in range(20))]

    assert {draw.slot for _, draw in draws_behind(drawn + others, {"": draws}, list)} == set(
        range(2500, 2507)
    )


def test_a_reducers_key_does_not_depend_on_a_password(project, tmp_path):
    source = project.read("minting.py").partition("def logs_in")[0]
    source += "def one(state):\n    return {'notes': [{'password': '%s'}]}\ngraph = chain(one, state=State)\n"
    other, keys = Project(tmp_path), []
    for name in ("abc", "Winter2025!"):
        other.write("app.py", source.replace("%s", name))
        other.record("app:graph", input={"notes": []})
        keys.append(set(recording.load(tmp_path / "s/recording.json").readings.sequences))

    assert keys[0] == keys[1] and any(key.startswith("state:") for key in keys[0])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("another", '"password": "test"', '"password": "demo"'),
        ("swapped", '"ann", "password": "Summer2024!"', '"ann", "password": "test"'),
        ("literal", 'os.environ["ERP_PASSWORD"]}', '"admin"}'),
        ("redrawn", "key = make()", "key = make() and make()"),
    ],
)
def test_a_port_that_sends_another_secret_diverges(project, name, old, new):
    assert port(project, name, old, new).status is Status.DIVERGED


def test_without_a_baseline_such_secrets_are_no_parity_unless_accepted(project):
    shutil.copytree(project.root / "s", project.root / "t")
    refused = project.run("check", "t", "--against", "recorded")
    project.write("t/scenario.toml", "secrets_by_place = true\n" + project.read("t/scenario.toml"))
    accepted = project.run("check", "t", "--against", "recorded")

    assert (refused.code, accepted.code) == (3, 0) and "secrets_by_place" in refused.output


def test_record_warns_of_a_likely_secret_without_showing_it(tmp_path):
    project = Project(tmp_path)
    node = f"def one(state):\n    return {{'notes': [{{'vendor_key': '{HOOK}'}}]}}\n"
    project.write("app.py", f"from outside import chain\n{node}graph = chain(one)\n")
    output = project.run("record", "app:graph", "--out", "s", "--input", '{"notes": []}').output

    assert "trace.json may hold a secret at" in output and "vendor_key" in output and HOOK not in output

    project.write("s/scenario.toml", output.splitlines()[-1].strip() + "\n" + project.read("s/scenario.toml"))
    again = project.run("record", "s").output
    assert "warning" not in again and "Removed 1 secret." in again and HOOK not in str(project.files())


@pytest.fixture
def in_format_1(tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    for name in ("scenario.toml", "recording.json", "trace.json"):  # so named, pytest would collect them
        (path := tmp_path / "s" / name).with_suffix(".sample").rename(path)
    return Project(tmp_path)


def test_a_renewal_leaves_no_hashed_mark(in_format_1):
    project = in_format_1
    project.write("app.py", project.read("app.py").replace("[*notes,", '[*notes, "more",'))
    code, output = project.run("renew", "s")
    stored = "".join(project.files().values())

    assert code == 0 and "1 renewed" in output, output
    assert "<secret #1>" in stored and not re.search(r"<secret #\w{12}>|Summer2024", stored)


def test_a_format_1_scenario_with_hashed_marks_and_a_seed_still_checks(in_format_1):
    project = in_format_1
    project.write("port.py", project.read("app.py").replace("Summer2024!", "Winter2024!"))

    assert re.search(r"<secret #\w{12}>", project.read("s/recording.json"))
    assert project.judge().status is Status.PARITY
    assert project.judge("port.py:graph").status is Status.DIVERGED
    assert project.run("check", "s", "--against", "recorded").code == 0
    assert project.run("check", "s", "--against", "recorded", "--candidate", "port.py:graph").code == 1
