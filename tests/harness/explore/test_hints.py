"""What is read from the app's source."""

from harness.explore.hints import hints_in

SOURCE = """
ADMIN_PASSWORD = "correct horse"
VALID_API_KEYS = frozenset({"k-2291-aa", "k-7731-bb"})
SHOP_TOKEN = "hunter2-Zq81xx"
STOP_TOKEN = "TERMINATE"
ROUTE_KEY = "accounts"
API_KEYS = {"accounts": "k-1111-cc"}

def route(state):
    own_secret = "open sesame"
    if state["code"] in (ADMIN_PASSWORD, SHOP_TOKEN, own_secret) or state["code"] in VALID_API_KEYS:
        return 1
    if state["password"] == "letmein please" or state["token"] == "a1b2c3d4e5f6a7b8c9":
        return 2
    return STOP_TOKEN in state["text"] or state["team"] == ROUTE_KEY
"""


def test_a_secret_in_the_source_is_not_tried(tmp_path):
    (tmp_path / "app.py").write_text(SOURCE)
    values = {hint.value for hint in hints_in([str(tmp_path / "app.py")])}
    assert {one for one in values if isinstance(one, str)} == {"TERMINATE", "accounts"}
