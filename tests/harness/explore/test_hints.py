"""What is read from the app's source."""

import subprocess

from harness.explore.hints import hints_in

SOURCE = """
ADMIN_PASSWORD = "correct horse"
VALID_API_KEYS = frozenset({"k-2291-aa", "k-7731-bb"})
SHOP_TOKEN = "hunter2-Zq81xx"
HANDSHAKE = "6f1c2a9e-77b0-4c1d-9a53-0e8d4b7f21aa"
STOP_TOKEN = "TERMINATE"
ROUTE_KEY = "accounts"
API_KEYS = {"accounts": "k-1111-cc"}

def route(state):
    if state["code"] in ("hunter22", "Tr0ub4dor&3", "qZxKvPmWtRbYnLc", "4111111111111111", HANDSHAKE):
        return 0
    if state["code"] in ("SUMMER2025", "gpt-4.1-mini", "tier_2_support", "**APPROVED**", "2025-01-02"):
        return 0
    own_secret = "open sesame"
    if state["code"] in (ADMIN_PASSWORD, SHOP_TOKEN, own_secret) or state["code"] in VALID_API_KEYS:
        return 1
    if state["password"] == "letmein please" or state["token"] == "a1b2c3d4e5f6a7b8c9":
        return 2
    return STOP_TOKEN in state["text"] or state["team"] == ROUTE_KEY
"""


def texts_in(*files):
    hints = hints_in(list(map(str, files)), files[0].parent / "scenario")
    return {hint.value for hint in hints if isinstance(hint.value, str)}


def test_a_secret_in_the_source_is_not_tried(tmp_path):
    (tmp_path / "app.py").write_text(SOURCE)
    codes = {"SUMMER2025", "gpt-4.1-mini", "tier_2_support", "**APPROVED**", "2025-01-02"}
    assert texts_in(tmp_path / "app.py") == {"TERMINATE", "accounts", *codes}


def test_a_text_in_a_file_that_git_ignores_is_not_tried(tmp_path):
    app, local = tmp_path / "app.py", tmp_path / "local.py"
    app.write_text('def route(state):\n    return state["word"] in (DOOR, "hello")\n')
    local.write_text('DOOR = "open sesame"\n')
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    assert texts_in(app, local) == {"open sesame", "hello"}
    (tmp_path / ".gitignore").write_text("local.py\n")
    assert texts_in(app, local) == {"hello"}
