"""Secrets that can be told by their look alone: vendors' keys, webhooks, JWTs and private keys."""

from __future__ import annotations

import re
from collections.abc import Iterator

_REST = r"(?=[A-Za-z_-]{0,200}\d)[\w-]{20,}"  # the digit tells it from a long name with the same beginning
_PLAIN = r"[A-Za-z0-9]"

# By the text that each begins with, which is found far faster than a pattern.
_KEYS = {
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
_WITHIN = {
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
_PATTERNS = [
    *(
        (start, re.compile(f"({re.escape(start)}{_NOT_IN_A_WORD.format(re.escape(start))}{rest})", re.ASCII))
        for start, rest in _KEYS.items()
    ),
    *((part, re.compile(pattern, re.ASCII)) for part, pattern in _WITHIN.items()),
]
_SHORTEST = 16

_BREAK = r"(?:\s|\\+[nr])"
_PRIVATE_KEY = re.compile(
    rf"PRIVATE KEY(?: BLOCK)?-----{_BREAK}*+(?:[A-Z][\w-]+: [^\n\\]*+{_BREAK}++)*+"
    # A file may be cut short, and then a short word after the last line is no part of it.
    rf"((?:[A-Za-z0-9+/=]|\\/){{16,}}+(?:{_BREAK}++(?:[A-Za-z0-9+/=]|\\/){{16,}}+)*+"
    rf"(?:(?:{_BREAK}++[A-Za-z0-9+/=]++){{1,2}}(?={_BREAK}*-----END))?)"
)


def found_in(text: str) -> Iterator[str]:
    if len(text) < _SHORTEST:
        return
    if "PRIVATE KEY" in text:
        for body in _PRIVATE_KEY.findall(text):
            plain = re.sub(r"\\+n", "\n", re.sub(r"\\+r", "\r", body)).replace("\\/", "/")
            yield from dict.fromkeys([plain, body])
    for part, pattern in _PATTERNS:
        if part in text:
            yield from pattern.findall(text)
