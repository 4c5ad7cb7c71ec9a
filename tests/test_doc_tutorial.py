"""The tutorial, pasted block by block into a shell in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests import NO_CERTIFICATES, ROOT
from tests.manual import PAGES, blocks

PAGE = PAGES["tutorial.md"]
COMMANDS_AND_OUTPUT = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def test_each_block_prints_what_the_page_shows(tmp_path):
    steps = COMMANDS_AND_OUTPUT.findall(PAGE)
    assert [shown for _, shown in steps if shown] == blocks(PAGE, "text") != []
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    for commands, shown in steps:
        run = subprocess.run(
            ["bash", "-ec", commands],
            cwd=tmp_path,
            env={"PATH": path, "PYTHONPATH": str(ROOT)} | NO_CERTIFICATES,  # and so no API key
            capture_output=True,
            text=True,
        )
        exit_code = re.search(r"; exit (\d)", shown)
        assert (run.stdout, run.returncode) == (shown, int(exit_code[1]) if exit_code else 0), run.stderr

    assert (tmp_path / "report" / "index.html").exists()
