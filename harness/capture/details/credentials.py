"""Saying which credential a call used, without storing it or anything that would confirm a guess.

A detail holds the secret itself while the run lasts. At the end it gets a label: the mark of its variable, or
its own mark if the recording has that, or else `UNNAMED`. Secrets that come from no variable are also told
apart by their digests, which only ever travel with an outcome.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable

from harness.secrets.detection import SHORTEST, looks_random, names_a_secret
from harness.secrets.marks import placeholder, variable_of
from harness.secrets.scrubber import Secrets
from harness.values.frozen import TAG, Frozen, kind_of

UNNAMED = "<secret>"

_SOUNDS_SECRET = re.compile(r"(key|token|secret|auth|credentials?|pass|pwd)$", re.I)
_URL_WITH_A_LOGIN = re.compile(r"://.*[@?]")
_SHORTEST_RANDOM = 16


def credential(secret: str, scheme: str = "") -> Frozen:
    return {TAG: "credential", "scheme": scheme, "secret": secret} if secret else scheme


def is_credential(value: Frozen) -> bool:
    return kind_of(value) == "credential"


def credential_among(details: Frozen, texts: list[bytes], secrets: Secrets, path: str = "") -> str | None:
    """The path of the first credential that comes from no variable, and that one of these texts holds."""
    if is_credential(details):
        if label_of(details["secret"], secrets, lambda _: False)[0] != UNNAMED:
            return None
        secret = details["secret"].encode(errors="backslashreplace")
        word = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(secret))
        return path.removeprefix(".") if any(map(word.search, texts)) else None
    if not (texts and isinstance(details, (dict, list))):
        return None
    items = details.items() if isinstance(details, dict) else enumerate(details)
    return next(
        filter(None, (credential_among(held, texts, secrets, f"{path}.{name}") for name, held in items)), None
    )


def may_be_secret(name: str, text: str) -> bool:
    """It errs towards yes, since a credential is still compared with the baseline's."""
    if names_a_secret(name) or _SOUNDS_SECRET.search(name) or _URL_WITH_A_LOGIN.search(text):
        return True
    return any(len(word) >= _SHORTEST_RANDOM and looks_random(word) for word in re.split(r"[\s/,;\"]", text))


def label_of(secret: str, secrets: Secrets, is_recorded: Callable[[str], bool]) -> tuple[str, str | None]:
    """With a digest, unless the label says it all."""
    mark = secrets.mark_of(secret) or ""
    if variable_of(mark):
        return mark, None
    known = sorted(secrets.by_variable().items())
    if inside := [placeholder(name) for name, value in known if len(value) >= SHORTEST and value in secret]:
        return " ".join(inside), None
    mark = secrets.rekeyed().marks.get(mark, mark)
    digest = hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()[:16]
    return mark if is_recorded(mark) else UNNAMED, digest
