"""The places in a text that name their value a secret, however short or plain it is.

The password `admin` cannot be replaced wherever it occurs, so it is replaced where its surroundings say what
it is: after a label such as `password=`, in a URL's login, a cookie, a CSV column or an SQL statement. Each
function here gives the spans of such values. The hard part is to leave alone prose that talks of a password,
and code that uses one.

A webhook or a DSN is a URL that is itself a credential. Only its secret parts are removed, so that a replay
can put stand-ins into the rest and still have a valid URL.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from harness.secrets import detection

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
_QUOTED = re.compile(rf"""b?(\\*["'])((?>(?!\1)[^\n]){{1,{_LONGEST}}}+)\1""")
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
    if detection.names_a_secret(plain) or _ALSO_A_SECRET.search(plain):
        return 2
    return int(bool(_MAY_BE_A_SECRET.search(plain)))


def is_secret(name: str, value: str) -> bool:
    """Whether `value` is a secret under this name, and not a placeholder or a type's name."""
    level = certainty(name)
    if not level or "<secret" in value or "***" in value or _NO_VALUE.fullmatch(value):
        return False
    if name.lower() in ("pwd", "secret") and (" " in value or value.startswith("/")):
        return False  # a folder, or the plain English word
    return level == 2 or (detection.looks_random(value) and not value.startswith("0x"))


def is_secret_number(name: str, value: int) -> bool:
    return value > _LARGEST_COUNT and certainty(name) == 2


def spans_in(text: str) -> Iterator[Span]:
    """Where `text` has a value that its surroundings name a secret."""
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
            for column, start, end in _sql_literals_in(text):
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
    cell = re.compile(rf'(?:"((?>[^"]|"")*+)"|([^{separator}\r\n]*+))({separator}|\r?\n|\Z)')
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
            if detection.looks_like_a_key(cookie[1]):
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
        is_one = detection.is_mixed(value) or (sign == "=" and bool(re.search(r"\w=\S+ \Z", before)))
    return (start, start + len(value)) if is_one and is_secret(name, value) else None


def _is_a_phrase(name: str) -> bool:
    return "pass" in name.lower()


_INSERT = re.compile(r"\binto\s+[^\s(]{1,200}\s*\(([^()]{1,4000})\)\s*values\s*(?=\()", re.I)
_SQL_TOKEN = re.compile(r"""'(?>[^']|'')*+'|\?\d*|%s|[:@$]?\w+|[^\s"`\[\]]""")
_COMPARISONS = ("=", "is", "like")


@functools.lru_cache(maxsize=256)
def columns_of_parameters(sql: str) -> dict[int | str, str]:
    """The column that each parameter of a statement goes to, by position and by name."""
    columns: dict[int | str, str] = {}
    count = 0
    for column, token in _sql_tokens(sql):
        if token[0][0] in "?:@$" or token[0] == "%s":
            label = token[0][1:]
            position = int(label) - 1 if label.isdigit() else count
            columns[position] = columns[label] = column
            count = max(count, position + 1)
    return columns


def _sql_literals_in(text: str) -> Iterator[tuple[str, int, int]]:
    """The column, start and end of each quoted value."""
    if _INSERT.search(text):
        for column, token in _sql_tokens(text):
            if len(token[0]) > 2 and token[0][0] == "'":
                yield column, token.start() + 1, token.end() - 1


def _sql_tokens(sql: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each token, with the column that it is inserted into or compared with, if any."""
    inserts = {found.end(): re.findall(r"\w+", found[1]) for found in _INSERT.finditer(sql)}
    names: list[str] = []
    depth, index, earlier = 0, 0, ("", "")
    for token in _SQL_TOKEN.finditer(sql):
        word = token[0].lower()
        if token.start() in inserts:
            names, depth = inserts[token.start()], 0
        if word == "(":
            depth, index = depth + 1, index if depth else 0
        elif word == ")":
            depth -= 1
        elif word == ",":
            index += depth == 1
        elif not depth:
            names = []
        compared = earlier[0] if earlier[1] in _COMPARISONS else ""
        yield names[index] if depth and index < len(names) else compared, token
        earlier = (earlier[1], word)


_URL_VARIABLE = re.compile(r"WEB_?HOOK|(^|_)(HOOK|DSN|CONN(ECTION)?_?STR(ING)?)(_|$)", re.I)
_URL = re.compile(r"[\w+.-]+://(?:[^/]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>\S*)")
_SEGMENT = re.compile(r"[^/]+")
_QUERY_VALUE = re.compile(r"(?<==)[^&#]+")
_API_VERSION = re.compile(r"[\d-]+(preview)?")


def secret_url_parts(name: str, value: str) -> list[Span]:
    """The spans of the secrets in a variable that holds a webhook or a DSN; none for any other."""
    url = _URL.fullmatch(value)
    if not _URL_VARIABLE.search(name) and not (url and any(detection.vendor_keys_in(value))):
        return []
    spans = list(spans_in(value))
    if url:
        segments = list(_SEGMENT.finditer(value, *url.span("path")))
        for part in (*segments, *_QUERY_VALUE.finditer(value, *url.span("query"))):
            if detection.looks_like_a_key(part[0]) and not _API_VERSION.fullmatch(part[0]):
                spans.append(part.span())
        label = url["host"].partition(".")[0]
        if not spans and detection.looks_like_a_key(label) and "." in url["host"] and not segments:
            spans.append((url.start("host"), url.start("host") + len(label)))
        # Whatever it looks like, the end of a webhook's path is what makes it hard to guess.
        if segments and value.startswith("http") and (not spans or _is_odd(segments[-1][0])):
            spans.append(segments[-1].span())
    parts: list[Span] = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not parts or start >= parts[-1][1]:
            parts.append((start, end))
    return parts


def url_part_name(variable: str, index: int) -> str:
    """The name in the mark of one secret part of a URL."""
    return f"{variable}.{index + 1}"


def _is_odd(segment: str) -> bool:
    return not re.fullmatch(r"[a-z_.-]+|\d+|v\d", segment)
