"""What is recognised as a secret, and what only resembles one. Every key here is made up, from parts."""

import json
import re
import time

import pydantic
import pytest

from harness.capture.http.messages import describe, without_measures
from harness.secrets.audit import audit
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze

MIXED = "Qx7Lm2Vb9Kd4Rt6Yp1Zs8Wn3Fk3Hc5Je0Ua2Gd7Tb4Mv9"
HEX = "3fa94c07be61d528" * 2
UUID = "3fa94c07-be61-4528-9c07-be61d5283fa9"
MARK = "<secret #1>"
PEM = f"-----BEGIN {'PRIVATE'} KEY-----\n%s\n-----END {'PRIVATE'} KEY-----\n"


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("xoxb", f"-1111111111-2222222222-{MIXED[:24]}"),
        ("sk_", f"live_{MIXED[:24]}"),
        ("whsec", f"_{MIXED[:32]}"),
        ("AKIA", MIXED[:16].upper()),
        ("ghs", f"_{MIXED[:36]}"),
        ("glpat", f"-{MIXED[:20]}"),
        ("ya29", f".{MIXED}"),
        ("SG", f".{MIXED[:22]}.{MIXED[:43]}"),
        ("SK", HEX),
        ("npm", f"_{MIXED[:36]}"),
        ("pypi", f"-AgE{MIXED}"),
        ("sk-ant", f"-api03-{MIXED}"),
        ("LTAI", MIXED[:20]),
        ("123456789", f":AA{MIXED[:33]}"),
        ("eyJ", f"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{MIXED[:43]}"),
        ("abc8Q", f"~{MIXED[:34]}"),
    ],
)
def test_a_vendors_key_is_known_by_its_look(start, rest):
    assert Secrets({}).scrub(f"use {start}{rest}, please") == f"use {MARK}, please"


@pytest.mark.parametrize(
    "url",
    [
        "hooks.slack.com/services/T0001/B0001/%s",
        "discord.com/api/webhooks/123456789012345678/%s",
        "acme.webhook.office.com/webhookb2/a@b/IncomingWebhook/%s",
        "open.feishu.cn/open-apis/bot/v2/hook/%s",
        "oapi.dingtalk.com/robot/send?access_token=%s",
        "qyapi.weixin.qq.com/cgi-bin/webhook/send?key=%s",
        "%s@o1.ingest.sentry.io/42",
    ],
)
def test_a_webhook_loses_its_key(url):
    assert Secrets({}).scrub("https://" + url % HEX) == "https://" + url % MARK


@pytest.mark.parametrize("write", [str, json.dumps, lambda text: json.dumps(json.dumps(text))])
def test_a_private_key_is_removed_however_it_is_escaped(write):
    body = f"{MIXED}/+\n{MIXED[::-1]}\nAb=="

    assert Secrets({}).scrub(write(PEM % body)) == write(PEM % MARK)


@pytest.mark.parametrize("secret", ["admin", "1234", "demo1", "s3cr3t!"])
@pytest.mark.parametrize(
    "text",
    [
        "https://h/q?apikey=%s&n=1",
        "user=ann&password=%s",
        '["redis://app:%s@cache","ann@example.com"]',
        "Server=db;User Id=sa;Password=%s;Encrypt=true",
        "Driver=x;Pwd=%s",
        "AccountName=acme;AccountKey=%s",
        "host=db user=app password=%s dbname=main",
        "db:\n  user: ann\n  password: %s\n  port: 1",
        "A=1\r\nexport DB_PASSWORD=%s\r\nB=2",
        "[db]\npassword = %s\n",
        '{"text": "user: ann\\npassword: %s\\n"}',
        '{"clientSecret": "%s", "n": 1}',
        "connect(password='%s')",
        "<password>%s</password>",
        "machine h login ann password %s",
        "insert into users(name, password) values ('ann', '%s')",
    ],
)
def test_a_short_value_is_removed_where_a_text_names_it(text, secret):
    assert Secrets({}).scrub(text % secret) == text % MARK


@pytest.mark.parametrize(
    "holding",
    [
        lambda secret: {"password": secret},
        lambda secret: {"headers": {"X-Api-Key": secret}},
        lambda secret: {"headers": [["Authorization", f"Bearer {secret}"]]},
        lambda secret: {"name": "DB_PASSWORD", "value": secret},
        lambda secret: {"path": "./password.txt", "text": f"{secret}\n"},
        lambda secret: freeze({"pwd": secret.encode()}),
        lambda secret: freeze(pydantic.SecretStr(secret)),
        lambda secret: {
            "sql": "insert into u(name, password) values (?, ?)",
            "parameters": ["admin", secret],
        },
        lambda secret: {
            "sql": "insert into u(a, password) values (f(?, ?), ?)",
            "parameters": [[1, 2, secret]],
        },
        lambda secret: {"sql": "select 1 from u where password = :p", "parameters": {"p": secret}},
    ],
)
def test_an_ordinary_word_is_removed_only_where_a_field_names_it(holding):
    elsewhere = ["admin", {"role": "admin"}, "Ask the admin."]

    assert Secrets({}).scrub([holding("admin"), elsewhere]) == [holding(MARK), elsewhere]


def test_a_number_is_removed_only_where_it_is_a_password():
    assert Secrets({}).scrub({"password": 1234, "total": 1234}) == {"password": MARK, "total": 1234}


def test_a_short_password_that_is_no_word_is_removed_everywhere_but_inside_words():
    scrubbed = Secrets({}).scrub([{"password": "hunter2"}, "hunter2 failed, hu***r2 too, for hunter23"])

    assert scrubbed[1] == f"{MARK} failed, <secret #1 masked> too, for hunter23"


@pytest.mark.parametrize(
    "text",
    [
        ".vendor.example\tTRUE\t/\tFALSE\t0\tsid\t%s\n",
        'Set-Cookie3: sid="%s"; path="/"; domain=vendor.example',
        '{"token": "%s", "expiry": "2030-01-01"}',
    ],
)
def test_a_file_of_cookies_or_tokens_loses_them(text):
    assert Secrets({}).scrub(text % MIXED) == text % MARK


@pytest.mark.parametrize(
    "value",
    [
        "Forgot your password: click the link. Password: at least eight characters.",
        "Enter your password:\nthen press Enter",
        "def log_in(user: str, password: str):\n    self.password = password\n    f(password=password)",
        "class Login:\n    password: str\n    api_key: Optional[str] = None",
        'password = input("Password: ") + "x"\npassword = os.environ["PASSWORD"]\nif password == "":',
        "connect(\n    password=chosen,\n)\npassword = args.password",
        "password: ${DB_PASSWORD}\napi_key: <your key>\nPWD=/home/ann",
        "select * from users where password = ? and api_key = %s",
        "max_tokens=100, next_page_token=Qx7Lm2Vb9Kd4Rt6Yp1, key=value, token: ETH, first pass: good",
        "task_live_configuration_2024 and ASIAN markets, the npm_package_version",
        {"password": "", "api_key": None, "has_password": "yes", "authorization": "granted", "token": "BTC"},
        '''api_key="your-api-key", {"api_key": "VENDOR_API_KEY"}\napi_key = f"{prefix}"''',
        {"token": "0x" + HEX, "password": True, "session_id": UUID},
    ],
)
def test_prose_and_code_that_mention_a_secret_are_left_alone(value):
    assert Secrets({}).scrub(value) == value


@pytest.mark.parametrize(
    ("name", "url", "stored"),
    [
        ("ALERT_WEBHOOK", f"http://h/in/{HEX}?v=2", "http://h/in/<secret:ALERT_WEBHOOK.1>?v=2"),
        ("ALERT_WEBHOOK", "https://ntfy.example/alerts", "https://ntfy.example/<secret:ALERT_WEBHOOK.1>"),
        ("DB_DSN", "postgres://app:abc@db/main", "postgres://app:<secret:DB_DSN.1>@db/main"),
    ],
)
def test_a_webhook_or_dsn_from_a_variable_keeps_its_shape(name, url, stored):
    secrets = Secrets({name: url})

    assert secrets.urls() == {name: stored}
    assert secrets.scrub([url, "abc alerts"]) == [stored, "abc alerts"]


def test_a_short_query_value_is_removed_from_a_request():
    assert describe("GET", "http://h/?apikey=demo1", "", b"", Secrets({}))["query"] == {"apikey": MARK}


def test_neither_the_length_nor_the_digest_of_an_answer_tells_of_its_secret():
    def stored(password):
        secrets, body = Secrets({}), json.dumps({"ok": 1, "password": password})
        headers = [f"Content-Length: {len(body)}", f'ETag: W/"{HEX}{len(body)}"']
        response = {"headers": headers, "body": body, "sizes": [4, len(body) - 6, 2]}
        return secrets.scrub(without_measures({}, response, secrets))

    assert stored("abc") == stored("Summer2024!")


@pytest.mark.parametrize(
    "unit",
    ["password=", "key", "eyJ", "xoxb-", "://a:", "://a", "Cookie: ", "insert into t(a) values (", "a1"],
)
def test_a_long_repetitive_text_takes_no_long_time(unit):
    text = "secret @ \t -- " + unit * (100_000 // len(unit))
    began = time.process_time()
    audit({"trace.json": Secrets({}).scrub(text)}, [])

    assert time.process_time() - began < 3


@pytest.mark.parametrize(
    "value", [{"vendor_key": MIXED}, {"note": f"The licence is {MIXED}."}, {"url": f"http://h/hook/{HEX}"}]
)
def test_what_is_left_and_looks_like_a_secret_comes_with_a_pattern_that_removes_it(value):
    (suspect,) = audit({"trace.json": {"result": value}}, []).suspects
    scrubbed = Secrets({}, [re.compile(suspect.pattern)]).scrub(value)

    assert (suspect.file, suspect.place) == ("trace.json", f"result.{next(iter(value))}")
    assert audit({"trace.json": scrubbed}, []).removed == 1 and MARK in str(scrubbed)


def test_ids_digests_and_images_are_not_suspected():
    value = {
        "key": HEX,
        "cache_key": MIXED,
        "session_key": UUID,
        "next_page_token": MIXED,
        "tool_call_id": f"call_{MIXED[:24]}",
        "author": MIXED,
        "text": f"commit {HEX}; the key is quarterly_report_2024_final_version",
        "image": "data:image/png;base64," + f"{MIXED}/key/" * 20,
    }

    assert audit({"trace.json": value}, []).suspects == []
