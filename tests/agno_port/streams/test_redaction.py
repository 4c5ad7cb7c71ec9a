import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agno_port.streams import redact
from tests.agno_port.streams.sources import CUTS, PROPERTY, before_failure, cut, through

PATTERNS = [
    *("ab+", "a{2,3}", "a.*?b", "a|ab", "ab|a", "(?:ab)+-?", r"\w+-\w+", "a[^-]*-", r"(a|b)-\1"),
    *(r"\ba+\b", r"a-\bb", r"a\Bb", "^a+", "(?m)^b", "a$", "(?m)b$", r"a\Z", r"[$\b-]a"),
    *(r"(?<=a-)\w+", "(?<!b)a", "a(?=b-)", "a(?!b-)", "b*(?=-)", "(?<=a)(|ab-)", "(?i)AB", "(?s)a.+b"),
    *(r"\w+?(?<!a)", r"(?ms)a.+?^"),
    "(?x) a - \\b b  # not a [set",
    re.compile(r"A\w", re.IGNORECASE | re.ASCII),
]


def masked(text, secrets, patterns):
    """The answer for the whole text, by the standard library."""
    spans = [match.span() for pattern in patterns for match in re.finditer(pattern, text) if match[0]]
    spans += [(at, at + len(s)) for s in secrets for at in range(len(text)) if text.startswith(s, at)]
    output, passed = "", 0
    for start, end in sorted(spans):
        if start >= passed:
            output += text[passed:start] + "#"
        passed = max(passed, end)
    return output + text[passed:]


def test_a_secret_is_caught_wherever_it_is_split():
    text = "密钥是 p@ss.字+1，or sk-abc123XYZ\r\n-----BEGIN KEY\nab\nEND KEY----- ok"
    options = {"patterns": [r"sk-\w{6,}", r"(?s)-----BEGIN.*?END KEY-----"]}
    for chunks in [text, *(cut(text, [place]) for place in range(len(text)))]:
        output = "".join(through(redact, chunks, ["p@ss.字+1"], **options))
        assert output == "密钥是 [REDACTED]，or [REDACTED]\r\n[REDACTED] ok"


@pytest.mark.parametrize("pattern", PATTERNS, ids=str)
def test_a_pattern_matches_as_in_the_whole_text(pattern):
    for text in ["aab-abb a-b a-a\nbab-b-b a好 aaaa\n", "a\nb\n-abab- ba"]:
        assert "".join(through(redact, text, patterns=[pattern], mask="#")) == masked(text, [], [pattern])


@PROPERTY
@given(
    st.text("ab- \n好", min_size=15, max_size=60),
    CUTS,
    st.lists(st.text("ab-", min_size=1, max_size=4), max_size=3),
    st.lists(st.sampled_from(PATTERNS), max_size=2),
)
def test_chunk_boundaries_change_nothing(text, places, secrets, patterns):
    for chunks in (text, cut(text, places)):
        output = "".join(through(redact, chunks, secrets, patterns=patterns, mask="#"))
        assert output == masked(text, secrets, patterns)


def test_overlapping_secrets_leave_no_part_of_either():
    assert "".join(through(redact, "<abcde> <xyxyx>", ["abc", "cde", "xyx"], mask="#")) == "<#> <#>"


@pytest.mark.parametrize(
    ("arrived", "passed"),
    [
        ("plain text", "plain text"),
        ("a hunt", "a "),
        ("a hunted", "a hunted"),
        ("a hunter2", "a #"),
        ("a sk-", "a "),
        ("a sk-!", "a sk-!"),
        ("a sk-12", "a "),
        ("a sk-12 ", "a # "),
        ("pin 123", "pin "),
        ("pin 1234", "pin #"),
        ("<a> b", "# b"),
    ],
)
def test_only_what_may_become_a_secret_is_held_and_a_failure_does_not_release_it(arrived, passed):
    patterns = [r"sk-\w+", r"\d{4}", "<.*?>"]
    assert "".join(before_failure(redact, arrived, ["hunter2"], patterns=patterns, mask="#")) == passed


def test_a_long_text_keeps_its_context():
    text = "key=abc and so on, " * 200
    output = through(redact, cut(text, range(0, len(text), 7)), ["so"], patterns=["(?<=key=)[a-c]+", "^k"])
    assert "".join(output).replace("[REDACTED]", "#") == "#" + ("key=# and # on, " * 200)[1:]


def test_a_match_without_an_end_is_refused_at_the_limit():
    with pytest.raises(ValueError, match="max_held"):
        through(redact, ["sk-", "x" * 20, ConnectionError()], patterns=[r"sk-\w+"], max_held=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secrets": "key"}, "as lists"),
        ({"patterns": "key"}, "as lists"),
        ({"secrets": [""]}, "not empty"),
        ({"secrets": [None]}, "must be a string"),
        ({"patterns": ["a*"]}, "empty text"),
    ],
)
def test_bad_secrets_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        through(redact, [], **options)
