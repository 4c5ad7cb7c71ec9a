"""Recognising a secret by the name that it goes under, or by its look.

A name is that of a variable, a field, a header or a URL's parameter. Some names are enough, such as
`api_key`. Others hold data as often as keys, such as `token`, and then the value has to look random too.
Vendors' keys, webhooks, JWTs and private keys are known by their look alone, from the tables at the end.

These are pure functions of a name or a text. They run on every string of a run, so a cheap `in` test comes
before each pattern.
"""

from __future__ import annotations

import base64
import functools
import os
import re
from collections.abc import Iterator

SHORTEST = 8  # a shorter value, such as "test", would be replaced wherever the word occurs

_SECRET_VARIABLE = re.compile(
    r"(^|_)(API|ACCESS|SECRET|AUTH|APP|PG)?(KEYS?|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(_|$)"
    r"|_(PASS|PWD|PAT)$",
    re.I,
)
_PASSWORD_VARIABLE = re.compile(r"(PASSW(OR)?D|PASSPHRASE|SECRET|_PASS|_PWD|API_?(KEY|TOKEN))$", re.I)
_SECRET_NAME = (
    r"(?:api|secret|access|private|subscription)[_-]?key|passw(?:or)?d|passphrase|[_-]secret"
    r"|(?:access|auth|authorization|api|refresh|session|security|bearer|private)[_-]?token"
)
# The last is where pydantic's secret types keep theirs.
_SECRET_FIELD = re.compile(rf"({_SECRET_NAME}|^(proxy-)?authorization|^_secret_value)$", re.I)
# These names hold data as often as keys, so the value has to look random too.
_MAYBE_SECRET_FIELD = re.compile(r"(key|token|secret|auth|credentials?)$", re.I)
_SECRET_HEADER = re.compile(r"(^|[_-])(key|token|secret|auth|signature|credentials?)$", re.I)
_ORDINARY_HEADER = re.compile(r"idempotency|websocket|cache|page|next|continuation", re.I)
_LOOKS_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}")
_SCHEME = re.compile(r"(bearer|token|basic|apikey|key|bot) +", re.I)

_KEY_PREFIXES = ("sk-", "tvly-", "xai-", "pplx-", "gsk_", "hf_", "ghp_", "github_pat_", "lsv2_", "AIza")
_PREFIXED = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_KEY_PREFIXES)})(?=[A-Za-z_-]*\d)[\w-]{{20,}}", re.ASCII
)
_VALUE = r"[\w.~%+/!@:$-]{7,}[\w~%+/-](?:=+(?!\w))?"
_PARAMETER = re.compile(rf"(?:[?&]|&amp;|\\u0026)([\w-]{{2,40}})=({_VALUE})", re.ASCII)
_MAYBE_SECRET_PARAMETER = re.compile(
    r"(\w+-)*(key|token|sig|sign|signature|secret|auth|credential|jwt|pwd)|app_?(id|key)|[a-z]+_key|ak", re.I
)
_URL_PASSWORD = re.compile(r"""://[^\s:/@]*:([^\s/@<]+(?:@[^\s/@<"',;?#&]+)*)@""")  # up to the last @
# Between quotes it may hold nearly any punctuation. A template or a masked key is none.
_QUOTED = r"""(?<=["'])(?:(?!\*\*\*|["'\\<>{}])[!-~]){8,}(?=\\?["'])"""
# As in a JSON body, a printed dict or a dump of headers.
_LABELLED = re.compile(
    rf"""(?:{_SECRET_NAME})\\?["']? ?[:=] ?b?\\?["']?({_QUOTED}|{_VALUE})""", re.I | re.ASCII
)
_LABEL_WORDS = ("key", "passw", "passphrase", "secret", "token")
_AUTHORIZATION = re.compile(rf"\b(Bearer|Basic) ({_VALUE})", re.ASCII)
_SHORTEST_PARAMETER = 10
_SHORTEST_PIN = 3
_SHORTEST_MIXED = 6  # "demo1" may well be a user's name too
_USUAL_PASSWORDS = ("password", "postgres", "changeme", "administrator", "rabbitmq", "minioadmin", "database")
_LONGEST_WORD = 15


def is_secret_variable(name: str, value: str) -> bool:
    digits = _SHORTEST_PIN if _PASSWORD_VARIABLE.search(name) else SHORTEST
    is_setting = value.lower() in ("", "true", "false") or (value.isdigit() and len(value) < digits)
    return bool(_SECRET_VARIABLE.search(name)) and not is_setting and not _is_a_path(value)


def is_secret_field(name: str, value: object) -> bool:
    return isinstance(value, str) and len(value) >= SHORTEST and names_a_secret(name)


def is_secret_option(name: str, value: str) -> bool:
    """Whether a value in `--input` or `--config` is a secret. There `token` seldom means a page's."""
    looks_random = " " not in value.removeprefix("Bearer ") and _LOOKS_RANDOM.search(value)
    return is_secret_field(name, value) or bool(looks_random and _MAYBE_SECRET_FIELD.search(name))


def is_a_word(value: str) -> bool:
    """Whether it is a plain word, such as the password "postgres", which other text may hold too."""
    return len(value) <= _LONGEST_WORD and value.isalpha()


def is_mixed(value: str) -> bool:
    """Whether it has letters and also digits or signs, as no word or number does."""
    return value.isascii() and bool(re.search(r"[A-Za-z]", value) and re.search(r"[\d!#$%&*+=@^~]", value))


def looks_random(value: str) -> bool:
    return is_mixed(value) and bool(re.fullmatch(r"[\w.~+/=:-]{5,}", value)) and _has_no_words(value)


def is_ordinary(value: str) -> bool:
    """Whether other text may equal it by chance, so that it is a secret only where it is named as one."""
    if len(value) >= SHORTEST:
        return value.lower() in _USUAL_PASSWORDS
    return len(value) < _SHORTEST_MIXED or not is_mixed(value)


def looks_like_a_key(value: str) -> bool:
    if " " in value or ("/" in value and re.search(r"\.[a-z]\w{1,6}$", value)):  # a file in a bucket
        return False
    has_digits = any(map(str.isdigit, value))
    is_mixed = has_digits if any(map(str.isalpha, value)) else len(value) > _LONGEST_WORD
    return len(value) >= _SHORTEST_PARAMETER and (is_mixed or (value.isalpha() and not is_a_word(value)))


def in_credentials(value: str) -> list[str]:
    """The secret in a field's or a header's value, without a scheme such as `Bearer`."""
    scheme = _SCHEME.match(value)
    if scheme is None:
        return [value]
    rest = value[scheme.end() :]
    return (scheme[1].lower() == "basic" and _in_basic_auth(rest)) or [rest]


def in_header(name: str, value: str) -> list[str]:
    """The secrets in an HTTP header."""
    if name.lower() in ("cookie", "set-cookie"):
        cookies = value.split(";")[: 1 if name.lower() == "set-cookie" else None]
        return list(filter(looks_like_a_key, (cookie.partition("=")[2].strip('" ') for cookie in cookies)))
    if names_a_secret(name) or (_SECRET_HEADER.search(name) and not _ORDINARY_HEADER.search(name)):
        return [secret for secret in in_credentials(value) if not is_a_word(secret)]
    return []


def in_text(text: str) -> Iterator[str]:
    """The secrets that `text` gives away by a prefix, a label or a place in a URL."""
    if any(prefix in text for prefix in _KEY_PREFIXES):
        yield from _PREFIXED.findall(text)
    yield from (text[start:end] for start, end in places_in(text))
    lowered = text.lower()
    if any(word in lowered for word in _LABEL_WORDS):
        yield from (key for key in _LABELLED.findall(text) if looks_like_a_key(key) and not _is_code(key))
    if "Bearer " in text or "Basic " in text:
        for scheme, value in _AUTHORIZATION.findall(text):
            yield from _in_basic_auth(value) if scheme == "Basic" else filter(looks_like_a_key, [value])


def places_in(text: str) -> Iterator[tuple[int, int]]:
    """Where a URL holds a secret."""
    if "://" in text and "@" in text:
        yield from (found.span(1) for found in _URL_PASSWORD.finditer(text) if len(found[1]) >= SHORTEST)
    if "=" in text:
        for found in _PARAMETER.finditer(text):
            name, value = found.groups()
            if names_a_secret(name) or (_MAYBE_SECRET_PARAMETER.fullmatch(name) and looks_like_a_key(value)):
                yield found.span(2)


@functools.lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    return bool(_SECRET_FIELD.search(name))


def _in_basic_auth(encoded: str) -> list[str]:
    try:
        user, colon, password = base64.b64decode(encoded, validate=True).decode().partition(":")
    except ValueError:
        return []
    if not colon or not (user + password).isprintable():
        return []
    # Some vendors take the key as the user's name. A password too weak to look for goes with its encoding.
    secret = password or user
    return [secret if len(secret) >= SHORTEST and not is_a_word(secret) else encoded]


def _is_code(value: str) -> bool:
    """As in `api_key=settings.s3_key`, which a coding agent writes all day."""
    return bool(re.fullmatch(r"[a-z_][a-z_\d]{0,14}(\.[A-Za-z_][A-Za-z_\d]{0,14})+", value))


def _has_no_words(value: str) -> bool:
    """Unlike `session-12`, `USDT0` or `2025-01-02T10:00`."""
    return bool(_LOOKS_RANDOM.search(value)) or len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) > 2


def _is_a_path(value: str) -> bool:
    return os.sep in value and os.path.exists(value)


_REST = r"(?=[A-Za-z_-]{0,200}\d)[\w-]{20,}"  # the digit tells it from a long name with the same beginning
_PLAIN = r"[A-Za-z0-9]"

# By the text that each begins with, which is found far faster than a pattern.
_VENDOR_KEYS = {
    "xox": r"[abeoprs](?:\.xox[bp])?-\d[\w-]{10,}",  # Slack
    "xapp-": r"\d-[\w-]{20,}",
    **dict.fromkeys(("sk_", "rk_"), rf"(?:(?:live|test|prod)_{_PLAIN}{{10,}}|[0-9a-f]{{32,}})"),  # Stripe
    "whsec_": r"[A-Za-z0-9+/]{20,}=*",
    **dict.fromkeys(("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),  # AWS
    **dict.fromkeys(("gho_", "ghu_", "ghs_", "ghr_", "ghp_", "hf_", "npm_"), rf"{_PLAIN}{{30,}}"),
    "gl": r"(?:pat|ptt|rt|dt|cbt|oas|soat|agent)-[\w-]{20,}(?:\.\w{2,}){0,2}",  # GitLab
    "AIza": r"[\w-]{35,}",  # Google
    "ya29.": r"[\w.-]{19,}[\w-]",
    "GOCSPX-": r"[\w-]{20,}",
    "1//0": r"[\w-]{30,}",
    "SG.": r"[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    "SK": r"[0-9a-fA-F]{32}\b",  # Twilio
    "key-": r"[0-9a-f]{32}\b",  # Mailgun
    "pypi-": r"Ag[\w-]{20,}",
    "LTAI": rf"{_PLAIN}{{12,}}",  # Alibaba
    "AKID": rf"{_PLAIN}{{32}}\b",  # Tencent
    "dapi": r"[0-9a-f]{32}(?:-\d)?",  # Databricks
    "fc-": r"[0-9a-f]{32}\b",  # Firecrawl
    "shp": r"(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",  # Shopify
    "pat": rf"{_PLAIN}{{14}}\.[0-9a-f]{{64}}",  # Airtable
    "secret_": rf"{_PLAIN}{{43}}\b",  # Notion
    "ATATT3": r"[\w=-]{40,}",  # Atlassian
    "hvs.": _REST,  # Vault
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
    "eyJ": r"[\w-]{7,}+\.[\w-]{2,}+\.[\w-]{10,}",  # a JWT
    **dict.fromkeys(("ls__", "r8_", "nvapi-", "pcsk_", "csk-", "jina_", "ntn_", "lin_api_", "sbp_"), _REST),
    **dict.fromkeys(("dop_v1_", "doo_v1_", "dckr_pat_", "sntrys_", "sntryu_", "glsa_", "PMAK-"), _REST),
    **dict.fromkeys(("sq0atp-", "sq0csp-", "xkeysib-", "sb_secret_", "apify_api_"), _REST),
}
# By a text that each holds. The group is the secret.
_VENDOR_KEYS_WITHIN = {
    "hooks.slack.com": r"hooks\.slack\.com(?:\\?/[a-z]+)(?:\\?/[A-Z0-9]+){1,3}\\?/([A-Za-z0-9]{16,})",
    "discord": r"discord(?:app)?\.com\\?/api(?:\\?/v\d+)?\\?/webhooks\\?/\d+\\?/([\w-]{16,})",
    "IncomingWebhook": r"IncomingWebhook\\?/([0-9a-zA-Z]{16,}(?:\\?/[\w-]{16,}){0,2})",  # Teams
    "hook": r"(?:/bot\\?/(?:v2\\?/)?hook|/trigger-webhook)\\?/([\w-]{16,})",  # Feishu and Lark
    "hooks.zapier.com": r"hooks\.zapier\.com/hooks/catch/\d+/(\w{6,})",
    "api.telegram.org": r"api\.telegram\.org\\?/(?:file\\?/)?bot(\d+:[\w-]{16,})",
    ":AA": r"(?<!\d)(\d{6,12}:AA[\w-]{30,})",  # a Telegram bot's token
    "Q~": r"(?<![\w~.-])([\w~.-]{3}\dQ~[\w~.-]{31,34})",  # an Azure app's secret
    "JQQJ99": r"\b([A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{26})\b",  # an Azure service's key
}
_NOT_IN_A_WORD = r"(?:(?<![A-Za-z0-9_-]{0})|(?<=\\[nt]{0}))"
_VENDOR_PATTERNS = [
    *(
        (start, re.compile(f"({re.escape(start)}{_NOT_IN_A_WORD.format(re.escape(start))}{rest})", re.ASCII))
        for start, rest in _VENDOR_KEYS.items()
    ),
    *((part, re.compile(pattern, re.ASCII)) for part, pattern in _VENDOR_KEYS_WITHIN.items()),
]
_SHORTEST_VENDOR_KEY = 16

# Each group that repeats possessively is atomic too, or Python before 3.11.5 loses its place after it.
_BREAK = r"(?>\s|\\+[nr])"
_PRIVATE_KEY = re.compile(
    rf"PRIVATE KEY(?: BLOCK)?-----{_BREAK}*+(?>[A-Z][\w-]+: [^\n\\]*+{_BREAK}++)*+"
    # A file may be cut short, and then a short word after the last line is no part of it.
    rf"((?>[A-Za-z0-9+/=]|\\/){{16,}}+(?>{_BREAK}++(?>[A-Za-z0-9+/=]|\\/){{16,}}+)*+"
    rf"(?:(?:{_BREAK}++[A-Za-z0-9+/=]++){{1,2}}(?={_BREAK}*-----END))?)"
)


def vendor_keys_in(text: str) -> Iterator[str]:
    """The secrets in `text` that are known by their look alone."""
    if len(text) < _SHORTEST_VENDOR_KEY:
        return
    if "PRIVATE KEY" in text:
        for body in _PRIVATE_KEY.findall(text):
            plain = re.sub(r"\\+n", "\n", re.sub(r"\\+r", "\r", body)).replace("\\/", "/")
            yield from dict.fromkeys([plain, body])
    for part, pattern in _VENDOR_PATTERNS:
        if part in text:
            yield from pattern.findall(text)
