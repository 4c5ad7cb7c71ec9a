"""What is compared of a written file must neither depend on the machine nor give away a secret."""

import hashlib
import os

import pytest

AGAINST_RECORDED = ("--against", "recorded")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permissions of this kind")
def test_permissions_hold_under_another_umask_and_in_another_checkout(app):
    body = """
        shutil.copy("template", "copy")
        os.chmod("run.sh", os.stat("run.sh").st_mode | 0o100)
        os.chmod("key", 0o600)
        os.rename("new", "done")
        os.close(os.open("shared", os.O_CREAT | os.O_WRONLY, 0o664))
        shutil.copytree("site", "out")
    """
    for name in ("template", "run.sh", "key", "new", "site/page"):
        app.write(name, "")
    (app.root / "key").chmod(0o600)
    app.recorded(body)
    for name in ("template", "run.sh", "key", "done", "site/page", "site"):
        (app.root / name).chmod(0o775 if name == "site" else 0o664)
    for name in ("copy", "shared"):
        (app.root / name).unlink()

    before = os.umask(0o077)
    try:
        results = [app.check(), app.check(*AGAINST_RECORDED)]
    finally:
        os.umask(before)

    assert [result.code for result in results] == [0, 0], results[0].output + results[1].output


def test_no_digest_of_a_short_file_is_stored(app):
    app.write("password", "tr0ub4dor-3x")
    app.recorded("Path('data').write_bytes(b'PAR1' + Path('password').read_bytes())")

    assert hashlib.sha256(b"PAR1tr0ub4dor-3x").hexdigest() not in app.stored()
    assert app.has_parity() and app.check(*AGAINST_RECORDED).code == 0


def test_a_secret_in_a_compressed_file_is_not_stored(app):
    body = "Path('data.xz').write_bytes(lzma.compress(b'log in: ' + os.environ['DB_PASSWORD'].encode()))"
    app.recorded(body, "import lzma", DB_PASSWORD="tr0ub4dor-3x")

    assert "log in: " in app.stored() and "tr0ub4dor" not in app.stored()
