"""Holding output to a gold file. `UPDATE_GOLD=1 pytest ...` writes the files anew."""

import os

_IS_UPDATING = bool(os.environ.get("UPDATE_GOLD"))


def assert_gold(text, path):
    text = text.rstrip("\n") + "\n"
    if _IS_UPDATING:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
