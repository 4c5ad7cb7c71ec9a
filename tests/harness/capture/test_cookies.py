"""No cookie and no credential in an error is stored, and a recorded cookie does not expire."""

import time
from email.utils import formatdate

import pytest

from harness.capture.http import cookies
from harness.secrets.scrubber import Secrets
from tests.corpus import clients
from tests.harness import web
from tests.harness.project import Project


@pytest.mark.parametrize("name", ["login", "login_by_other_clients", "responses_in_errors", "errors_of_sdks"])
def test_no_secret_of_a_header_is_stored(tmp_path, name):
    app, project = getattr(clients, name), Project(tmp_path)
    for library in app.needs:
        pytest.importorskip(library)
    with web.serve() as site:
        project.write("app.py", app.texts(site.url)["app.py"])
        project.record("app.py:graph", input={})

    stored = "".join(project.files().values())
    for secret in (web.COOKIE, web.SESSION, web.SHORT_COOKIE, "made-up-key"):
        assert secret not in stored


@pytest.mark.parametrize(
    ("header", "stored"),
    [
        ('Set-Cookie: id="0123456789abcdef"; Path=/', 'id="<secret #1>"; Path=/'),
        ("Set-Cookie: session=alice", "session=<secret:AGNO_PORT_SESSION_1>"),
        ("Set-Cookie: session=; Max-Age=0", "session=; Max-Age=0"),
        ("Set-Cookie: theme=dark", "theme=dark"),
        ("Authorization: Bearer 0123456789abcdef", "Bearer <secret #1>"),
        ("X-Tokens-Used: 1200", "1200"),
    ],
)
def test_only_a_value_that_can_be_no_credential_stays(header, stored):
    secrets = Secrets({})
    [(_, value)] = cookies.concealed([header.partition(": ")[::2]], secrets)

    assert secrets.scrub(value) == stored


def test_a_cookie_that_has_expired_since_it_was_recorded_is_still_good(monkeypatch):
    now = time.time()
    headers = [("Set-Cookie", f"a=b; Expires={formatdate(now + ahead, usegmt=True)}") for ahead in (60, -60)]
    lasting = cookies.lasting(headers)
    assert cookies.renewed(headers, lasting) == headers

    monkeypatch.setattr(time, "time", lambda: now + 120)
    assert ["Max-Age" in value for _, value in cookies.renewed(headers, lasting)] == [True, False]
