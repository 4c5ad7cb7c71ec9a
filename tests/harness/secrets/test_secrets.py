import base64
import json
import os
import re
import subprocess
import sys
from unittest.mock import patch
from urllib.parse import quote, quote_plus, urlencode

import pydantic
import pydantic.v1
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk

from harness.capture.http import messages
from harness.formats.outcome import Pairs
from harness.runner.output_tail import OutputTail
from harness.secrets.detection import is_secret_option, is_secret_variable
from harness.secrets.marks import variables_named_in, with_variables_filled
from harness.secrets.options import with_secrets_named
from harness.secrets.rekeying import Rekeying
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from harness.values.thaw import thaw

KEY = "0123456789abcdefghijKLMN"
FIRST, SECOND = "<secret #1>", "<secret #2>"


@pytest.mark.parametrize(
    "value",
    [
        f"Incorrect key sk-proj-{KEY}.",
        f"hf_{KEY}",
        f"https://vendor.example/q?symbol=A&apiKey={KEY}&n=1",
        f"redis://:{KEY}@cache/0",
        {"headers": {"Authorization": f"Bearer {KEY}"}, "later": f"{KEY} was refused"},
        {"earlier": [f"{KEY} was refused"], "x-api-key": KEY},
        {"authorization_token": KEY},
    ],
)
def test_a_key_that_gives_itself_away_is_removed(value):
    scrubbed = Secrets({}).scrub(value)

    assert KEY not in str(scrubbed) and "<secret #" in str(scrubbed)
    assert Secrets({}).scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "value",
    [
        "risk-adjusted-return-of-the-2024-portfolio",
        "http://host:8080/a@b?page=12345678",
        {"token": "ethereum"},
        "/objects?key=reports/2024/annual.pdf&token=ethereum",
        "client = Client(api_key=settings.s3_api_key)  # Basic understanding",
        """{"api_key": "${VENDOR_KEY_1}", "password": "请输入至少8位字符的密码"}""",
        {"password": ["This field is required."], "headers": ["api_key", "description"]},
        {"properties": {"api_key": {"type": "string", "description": "Vendor-key-2024"}}},
    ],
)
def test_ordinary_data_is_left_alone(value):
    assert Secrets({"MAX_TOKENS": "4096", "HOME": "ethereum"}).scrub(value) == value


def test_a_key_from_the_environment_is_known_by_its_name_whatever_its_value():
    for key in (KEY, KEY[::-1]):
        assert Secrets({"FRED_API_KEY": key}).scrub({key: [key]}) == {
            "<secret:FRED_API_KEY>": ["<secret:FRED_API_KEY>"]
        }


def test_two_keys_stay_different():
    first, second = Secrets({}).scrub([f"sk-{KEY}1", f"sk-{KEY}2"])

    assert first != second


def test_names_alone_do_not_make_a_secret(tmp_path):
    assert is_secret_variable("HF_TOKEN", KEY) and is_secret_option("token", KEY)
    assert is_secret_variable("DB_PASSWORD", "123456") and not is_secret_variable("TOKEN_LIMIT", "4096")
    assert not is_secret_variable("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path))
    assert not is_secret_option("s3_key", "reports/2024/annual-report.pdf")


@pytest.mark.parametrize(
    "holding",
    [
        lambda key: pydantic.SecretBytes(key.encode()),
        pydantic.v1.SecretStr,
        lambda key: {"api_key": key.encode()},
        lambda key: {"api_keys": (key,)},
        lambda key: {"headers": [("X-Api-Key", key)]},
        lambda key: {"headers": {b"X-Api-Key": [key.encode()]}},
    ],
)
def test_a_field_gives_a_key_away_whatever_holds_it(holding):
    assert Secrets({}).scrub(freeze(holding(KEY))) == freeze(holding(FIRST))


@pytest.mark.parametrize("password", ["Tr0ub4dor&3xyz", "abcd123456#tail", "long-password1@tail"])
def test_a_password_with_punctuation_leaves_no_tail(password):
    mark, form = FIRST, urlencode({"password": password}).encode()
    posted = messages.describe("POST", "http://h/", "application/x-www-form-urlencoded", form, Secrets({}))

    assert posted["form"] == {"password": mark}
    for text in ('{"password": "%s"}', '{\\"password\\": \\"%s\\"}', "redis://app:%s@cache/0"):
        assert Secrets({}).scrub(text % password) == text % mark


def test_every_copy_of_a_typed_secret_is_named_by_one_variable():
    typed = {
        "input": {"note": "log in with hunter2hunter2", f"sk-{KEY}": 1},
        "config": {"password": "hunter2hunter2", "headers": {"Cookie": "session=abc123def456"}},
    }
    with patch.dict(os.environ):
        named = with_secrets_named(typed, Secrets({}))
        assert with_variables_filled(named, os.environ) == typed

    assert named == {
        "input": {"note": "log in with <secret:AGNO_PORT_PASSWORD>", "<secret:AGNO_PORT_NAME>": 1},
        "config": {
            "password": "<secret:AGNO_PORT_PASSWORD>",
            "headers": {"Cookie": "session=<secret:AGNO_PORT_COOKIE>"},
        },
    }


@pytest.mark.parametrize("password", ["abc", 1234])
def test_a_short_typed_password_is_named_only_in_its_field(password):
    with patch.dict(os.environ):
        named = with_secrets_named({"input": {"password": password, "room": password}}, Secrets({}))
        assert os.environ["AGNO_PORT_PASSWORD"] == str(password)

    assert named == {"input": {"password": "<secret:AGNO_PORT_PASSWORD>", "room": password}}


ODD_KEY = 'Zq7/"made up"+0123456789=é'


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "value",
    [
        *(
            f"https://vendor.example/q?a=1&{name}={KEY}#top"
            for name in ("key", "token", "sig", "X-Amz-Signature")
        ),
        f'{{"api_key": "{KEY}", "query": "news"}}',
        f"Headers({{'authorization': 'Bearer {KEY}'}})",
        {"headers": {"X-Vendor-Token": KEY}},
        {"headers": {"Cookie": f"theme=dark; session={KEY}"}},
        f"Authorization: Basic {b64(f'user:{KEY}')}",
        freeze(f"\0GET /?apikey={KEY}".encode()),
    ],
)
def test_a_key_that_was_seen_once_is_removed_from_earlier_and_later_copies(value):
    secrets = Secrets({})
    secrets.scrub(f"{KEY} was refused")
    scrubbed = secrets.scrub([f"{KEY} was refused", value])

    assert KEY not in str(thaw(scrubbed)) and b64(f"user:{KEY}") not in str(scrubbed)
    assert secrets.scrub(KEY) == FIRST
    assert secrets.scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "spell",
    [
        lambda key: quote(key, safe=""),
        quote_plus,
        json.dumps,
        lambda key: json.dumps(json.dumps(key)),
        lambda key: json.dumps(key).replace("/", "\\/"),
        lambda key: freeze(b"\xff" + key.encode()),
        lambda key: f"Basic {b64(f'me:{key}')}",
        lambda key: f"https://vendor.example/{b64(f'{key}:')}",
        lambda key: base64.urlsafe_b64encode(f"a{key}".encode()).decode().rstrip("="),
    ],
)
def test_an_encoded_copy_reads_the_same_under_a_key_of_another_length(spell):
    first, second = (Secrets({"A_KEY": key}).scrub(spell(key)) for key in (ODD_KEY, KEY))

    assert first == second and variables_named_in(first) == {"A_KEY"}
    assert Secrets({"A_KEY": KEY}).scrub(with_variables_filled(first, {"A_KEY": KEY})) == first


@pytest.mark.parametrize(
    "shown", ["sk-01********KLMN", "sk-...KLMN", "****KLMN", "sk-01234…", f"sk-{KEY[:18]}"]
)
def test_what_is_left_of_a_masked_or_cut_key_is_removed(shown):
    secrets = Secrets({"A_KEY": f"sk-{KEY}"})

    assert secrets.scrub(f"Wrong key: {shown}.") == "Wrong key: <secret:A_KEY masked>."
    assert secrets.scrub("sk-*** or sk-01... or ***bold***") == "sk-*** or sk-01... or ***bold***"


def events(pieces):
    return "".join(f"data: {json.dumps({'id': 'a', 'delta': piece})}\n\n" for piece in pieces)


@pytest.mark.parametrize(
    "stream",
    [
        list,
        events,
        lambda pieces: freeze([piece.encode() for piece in pieces]),
        lambda pieces: freeze([(AIMessageChunk(piece, id="a"), {"node": "a"}) for piece in pieces]),
        lambda pieces: {
            "request": {},
            "chunks": [{"message": freeze(AIMessageChunk(one, id="a"))} for one in pieces],
        },
    ],
)
def test_a_key_that_a_stream_has_split_is_removed(stream):
    scrubbed = Secrets({"A_KEY": KEY}).scrub(
        stream(["use ", f"the {KEY[:5]}", KEY[5:9], f"{KEY[9:]} key", "!"])
    )

    assert scrubbed == stream(["use ", "the <secret:A_KEY>", "", " key", "!"])


def test_whole_values_side_by_side_are_not_taken_for_pieces():
    links = [f"https://vendor.example/?token={KEY}{page}" for page in range(2)]
    scrubbed = [f"https://vendor.example/?token=<secret #{page + 1}>" for page in range(2)]

    for stream in (list, events, lambda items: {"request": {}, "chunks": items}):
        assert Secrets({}).scrub(stream(links)) == stream(scrubbed)


def test_a_pattern_marks_its_groups_or_else_its_whole_match():
    secrets = Secrets({}, [re.compile(r"PIN (\d{4})"), re.compile(r"账号-\w+")])

    assert secrets.scrub("PIN 1234, 账号-12345678") == f"PIN {FIRST}, {SECOND}"
    assert secrets.scrub("room 1234") == "room 1234"


def test_headers_teach_their_credentials_and_nothing_else():
    secrets = Secrets({})
    secrets.add_headers([("X-Api-Key", KEY), ("Idempotency-Key", "order-12345678"), ("Accept", "text/plain")])

    assert secrets.scrub([KEY, "order-12345678", "text/plain"]) == [
        FIRST,
        "order-12345678",
        "text/plain",
    ]


def test_a_password_that_is_a_word_is_removed_only_where_it_is_one():
    scrubbed = Secrets({}).scrub("postgres://app:postgres@db runs postgres")

    assert scrubbed == f"postgres://app:{FIRST}@db runs postgres"


def test_a_variables_name_stands_for_one_value_only():
    secrets = Secrets({"CACHE_KEY": KEY})
    secrets.add(KEY[::-1], "CACHE_KEY")

    assert secrets.scrub([KEY, KEY[::-1]]) == ["<secret:CACHE_KEY>", FIRST]


def test_only_the_baseline_may_pair_a_new_key_with_a_recorded_one():
    def replay(password, inherited):
        secrets = Secrets({}, rekeying=Rekeying([(None, recorded)], inherited))
        return secrets.scrub({"password": password}), secrets.rekeyed()

    recorded = Secrets({}).scrub({"password": "recorded-1"})
    baseline, pairs = replay("replaced-22", None)

    assert baseline == recorded == replay("replaced-22", pairs)[0]
    assert replay("something-else", pairs)[0] != recorded != replay("recorded-1", pairs)[0]


@given(st.lists(st.text("aB1 /:@=?&+.*-", max_size=14), min_size=4, max_size=4))
def test_two_different_values_are_never_scrubbed_to_the_same(parts):
    pairs = Pairs()

    def scrubbed(first, second):
        value = [{"password": first}, f"?token={second}", f"x://u:{second}@h", freeze(first.encode())]
        return Secrets({}, rekeying=Rekeying((), pairs)).scrub(value)

    assume(parts[:2] != parts[2:])
    assert scrubbed(*parts[:2]) != scrubbed(*parts[2:])


def test_a_crashed_childs_last_words_are_scrubbed_with_what_it_had_learnt(tmp_path):
    child = (
        "import os, re; from harness.runner import output_tail; from harness.secrets import scrubber\n"
        "known = scrubber.Secrets({}, [re.compile('PIN (....)')]); output_tail.announce(known)\n"
        f"os.write(2, b'with {KEY}'); known.add('{KEY}'); os.write(2, b' and PIN 1234'); os._exit(1)"
    )
    with OutputTail(tmp_path / "log") as words:
        subprocess.call([sys.executable, "-c", child], env=os.environ | words.environ, stderr=words.pipe)

    assert re.fullmatch(rf"with {FIRST} and PIN <secret #\w\w+>", *words.lines(3))
    assert not (tmp_path / "log").is_file()
