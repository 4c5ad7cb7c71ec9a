"""What `contract.py` recorded on other versions, checked on these. tox runs it last, on the newest."""

import os
import shutil
from pathlib import Path

import pytest

from tests.versions.contract import migrated, result_of

PROJECTS = sorted(Path(os.environ["CONTRACT_PROJECTS"]).glob("*"))


def test_one_was_recorded_on_langchain_0_3():
    assert any("core-0.3" in project.name for project in PROJECTS), "run `tox -e oldest` first"


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_an_old_recording_has_parity_ported_and_migrated(project, tmp_path):
    ported = shutil.copytree(project, tmp_path / "ported")

    assert result_of(ported, "check s") == ("parity", ["agno_port"])
    assert result_of(migrated(project, tmp_path / "migrated"), "check s") == ("parity", ["agno_port"])
