"""Whose code a file is."""

import subprocess
import sys

from tests import ROOT


def test_a_second_folder_of_packages_is_not_the_apps_but_an_editable_app_is(tmp_path):
    folders = [tmp_path / "other/site-packages", tmp_path / "project/src"]
    for folder in folders:
        folder.mkdir(parents=True)
    (tmp_path / "more.pth").write_text("".join(f"{folder}\n" for folder in folders))
    code = (
        "import site, sys; site.addsitedir(sys.argv[1]); from harness.patching.frames import is_app_code; "
        "print([is_app_code('a', f'{folder}/a.py') for folder in sys.argv[2:]])"
    )

    said = subprocess.check_output([sys.executable, "-c", code, tmp_path, *folders], cwd=ROOT, text=True)

    assert said.strip() == "[False, True]"
