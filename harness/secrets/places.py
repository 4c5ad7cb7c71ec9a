"""The places in a text that name their value a secret, however short or plain it is."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from harness.secrets import detection as signs
from harness.secrets import sql

Span = tuple[int, int]

_ALSO_A_SECRET = re.compile(
    r"(^|_)(pwd|passcode|secret|(account|app|client|master|signing|encryption|license)_?(key|secret))$"
    r"|^pw$|^(db|smtp|mail|email|ftp|user|admin|root|redis|mysql|pg|proxy|login)_?(pass|pw)$"
    r"|(^|_)(bot|id|oauth|sas|bearer|csrf|xsrf)_?token$|^pgpassword$|密码$|密钥$"
)
_MAY_BE_A_SECRET = re.compile(r"(^|_)(token|jwt|credentials?|sessionid|phpsessid|jsessionid)$|^pass$")
_ONLY_SOUNDS_LIKE_ONE = re.compile(
    r"authorization$|^(is|has|use|needs?|requires?|show|forgot|reset)_password$"
    r"|page|next|continuation|cursor|sync|idempotency|(^|_)(bos|eos|pad|unk|stop|base|quote)_"
)
_NO_VALUE = re.compile(
    r"true|false|none|null|nil|undefined|yes|no|n/?a|str|string|text|int|bytes|bool|any|secretstr|required"
    r"|optional|missing|invalid|hidden|redacted|not set|unset|x{3,}"
    r"|\W*|[$%]\(?\w+\)?s?|:\w+|\$?\{.*\}|<.*>|\[.*\]|your[_ -].*|.*\.\.\."
    r"|(?-i:[A-Z_]+_(KEY|TOKEN|SECRET|PASSWORD))",  # the name of its variable
    re.I | re.S,
)

_WORDS = ("key", "pass", "pw", "secret", "token", "sess", "密")
_NAME = re.compile(r"[\w.-]{0,60}$")
_LABEL = re.compile(
    r"""(?:key|pass(?:w(?:or)?d|phrase|code)?|pwd?|secret|token|sess(?:ion)?id|密[码钥])"""
    r"""(?P<sign>(?:\\*["'])?[ \t]{0,40}(?:=>|[:=：])(?![=:])[ \t]{0,40}|>)""",
    re.I,
)
_LONGEST = 512
_LARGEST_COUNT = 99  # as in a field "password" that holds a least length
_QUOTED = re.compile(rf"""b?(\\*["'])((?:(?!\1)[^\n]){{1,{_LONGEST}}}+)\1""")
_BARE = re.compile(rf"""(?:(?!\\[nr])[^\s"'`<>，。]){{1,{_LONGEST}}}""")
_STARTS_A_LINE = re.compile(r"""(?:^|\n|\\n)[ \t]*(?:export |set |- )?\Z|["']\Z""")
_ENDS_A_LINE = re.compile(r"""[ \t]*(?:\Z|[\r\n"']|\\[nr"])|[ \t]+[#;]""")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+[,;)]*|[A-Za-z_]+[,;)]+:?", re.A)

# By a text that each holds. The group is the secret.
_SPELT_OUT = {
    "://": r"""://[^\s:/@"']*+:([^\s/@<"']++(?:@[^\s/@<"',;?#&]++(?=@))*)@""",
    "@": r"://((?=[a-z]*\d)[A-Za-z0-9_-]{20,}+)@",  # a key as the login, as in Sentry's DSN
    "--": r"--(?:password|api-key|token) ([^\s\"'<-][^\s\"']*+)(?= -|\s*$)",
    "login ": r"\blogin \S{1,99}\s+password (\S+)",  # .netrc
    'name="': r'name="(?:password|api_?key|client_secret)"\r\n\r\n([^\r\n]+)',  # a multipart form
    "\t": r"\t(?:TRUE|FALSE)\t\d*\t[^\t\n]+\t((?=[^\s\d]*\d)\S{10,}|\S{16,})",  # Netscape's cookie file
}
_PATTERNS = [(part, re.compile(pattern, re.M)) for part, pattern in _SPELT_OUT.items()]
_HEADER = re.compile(r'\ufeff?[\w ".-]{0,80}+([,;\t])[\w ".,;\t()/%-]{1,4000}+\r?\n')
_COOKIES = re.compile(r"""\b(Set-)?Cookie3?\\?["']?: ?\\?["']?([^\r\n]{1,4096})""", re.I)
_COOKIE = re.compile(r"""(?:^|; ?)[\w.-]+=\\?"?([^\s;"'\\]+)""")


@functools.lru_cache(maxsize=4096)
def certainty(name: str) -> int:
    """2 if what goes under this name is a secret, 1 if it may be, or else 0."""
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|[. -]", "_", name[-80:]).lower()
    if _ONLY_SOUNDS_LIKE_ONE.search(plain):
        return 0
    if signs.names_a_secret(plain) or _ALSO_A_SECRET.search(plain):
        return 2
    return int(bool(_MAY_BE_A_SECRET.search(plain)))


def is_secret(name: str, value: str) -> bool:
    level = certainty(name)
    if not level or "<secret" in value or "***" in value or _NO_VALUE.fullmatch(value):
        return False
    if name.lower() in ("pwd", "secret") and (" " in value or value.startswith("/")):
        return False  # a folder, or the plain English word
    return level == 2 or (signs.looks_random(value) and not value.startswith("0x"))


def is_secret_number(name: str, value: int) -> bool:
    return value > _LARGEST_COUNT and certainty(name) == 2


def spans_in(text: str) -> Iterator[Span]:
    for part, pattern in _PATTERNS:
        if part in text:
            yield from (found.span(1) for found in pattern.finditer(text) if is_secret("password", found[1]))
    lowered = text.lower()
    if "cookie" in lowered:
        yield from _in_cookies(text)
    if any(word in lowered for word in _WORDS):
        yield from filter(None, (_after(label, text) for label in _LABEL.finditer(text)))
        yield from cells_in(text)
        if "insert" in lowered:
            for column, start, end in sql.literals_in(text):
                if is_secret(column, text[start:end]):
                    yield start, end


def cells_in(text: str) -> Iterator[Span]:
    """The cells of a CSV file's columns such as `password`."""
    if not (header := _HEADER.match(text)):
        return
    separator = header[1]
    names = [name.strip('\ufeff\r\n" ') for name in header[0].split(separator)]
    if not any(map(certainty, names)):
        return
    cell = re.compile(rf'(?:"((?:[^"]|"")*+)"|([^{separator}\r\n]*+))({separator}|\r?\n|\Z)')
    row: list[Span] = []
    for found in cell.finditer(text, header.end()):
        row.append(found.span(2 if found[1] is None else 1))
        if found[3] != separator:
            for name, (start, end) in zip(names, row, strict=True) if len(row) == len(names) else ():
                if " " not in text[start:end] and is_secret(name, text[start:end]):
                    yield start, end
            row = []


def _in_cookies(text: str) -> Iterator[Span]:
    for line in _COOKIES.finditer(text):
        for cookie in list(_COOKIE.finditer(line[2]))[: 1 if line[1] else None]:
            if signs.looks_like_a_key(cookie[1]):
                yield line.start(2) + cookie.start(1), line.start(2) + cookie.end(1)


def _after(label: re.Match[str], text: str) -> Span | None:
    """The value that follows `label`, unless the text only talks of a secret or is code that uses one."""
    sign, start = label["sign"], label.end()
    before = text[max(label.start("sign") - 80, 0) : label.start("sign")]
    name = _NAME.search(before)[0]  # type: ignore[index]
    before = before[: len(before) - len(name)]
    if before.endswith("\\") and name[0] in "nrt":
        before, name = before + name[0], name[1:]
    if not certainty(name):
        return None
    if quoted := _QUOTED.match(text, start):
        value = quoted[2]
        # Not a sentence, nor what lies between two strings, as in `input("Password: ") + "x"`.
        is_one = value.isascii() and value == value.strip() and value.count(" ") < 1 + 3 * _is_a_phrase(name)
        is_one = is_one and not (value[0] in ",)]};" or (" " in value and value[0].isupper()))
        return quoted.span(2) if is_one and is_secret(name, value) else None
    if not (bare := _BARE.match(text, start)) or text.startswith(('f"', "f'", 'r"', "r'"), start):
        return None
    value = bare[0]
    if sign == ">":
        is_one = before.endswith("<") and text.startswith("</", bare.end())
    elif sign == "=" and (before.endswith(("?", "&", "&amp;")) or re.search(r"&\w+=", value)):
        value, is_one = re.split(r"[&#]|\\u0026", value)[0].rstrip(".,;)\\"), True
    elif sign == "=" and (re.search(r"=[^=]*; ?\Z", before) or re.search(r";[\w ]+=", value)):
        value, is_one = value.partition(";")[0], True  # a connection string
    elif sign[0] in "\"'\\":  # in JSON, only a number stands bare
        value = value.rstrip(",}]")
        is_one = value.isdecimal() and is_secret_number(name, int(value))
    elif _CODE.fullmatch(value) or name.startswith("self.") or (value.isidentifier() and certainty(value)):
        is_one = value == "secret" or (name.isupper() and sign == "=" and not _CODE.fullmatch(value))
    elif _STARTS_A_LINE.search(before) and _ENDS_A_LINE.match(text, bare.end()):
        value = value.rstrip("\\")
        is_one = value.isascii() and not (value[:-1].isalpha() and value.endswith((".", "?", ":")))
    else:
        value = value.rstrip(".,;)")
        is_one = signs.is_mixed(value) or (sign == "=" and bool(re.search(r"\w=\S+ \Z", before)))
    return (start, start + len(value)) if is_one and is_secret(name, value) else None


def _is_a_phrase(name: str) -> bool:
    return "pass" in name.lower()
