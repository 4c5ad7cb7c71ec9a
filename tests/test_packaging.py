"""The wheel holds all that an installed copy needs, and nothing else."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
PACKAGES = ("agno_port", "harness", "pytest_agno_port")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_of(root):
    paths = (path for package in PACKAGES for path in (root / package).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_both_packages_whole_and_the_command(unpacked):
    assert files_of(unpacked) == files_of(ROOT)
    (metadata,) = (path for path in unpacked.iterdir() if path.name not in PACKAGES)
    assert "agno-port = harness.cli:main" in (metadata / "entry_points.txt").read_text()


def test_the_wheels_own_copy_renders_a_page(unpacked):
    code = (
        "import pathlib, sys; from harness.report import model, page; "
        "print(page.__file__, ascii(page.render(model.load(pathlib.Path(sys.argv[1])))))"
    )
    command = [sys.executable, "-c", code, str(ROOT / "tests/harness/report/version_1.json")]
    printed = subprocess.check_output(command, cwd=unpacked, text=True)
    assert printed.startswith(str(unpacked))
    assert "prefers-color-scheme" in printed
