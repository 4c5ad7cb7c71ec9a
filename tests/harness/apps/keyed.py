"""An app that is careless with its keys."""

import contextlib
import os
from urllib.parse import quote

from langchain_core.tools import tool
from outside import Talker, ask, chain
from pydantic import SecretStr

VENDOR_KEY = os.environ["VENDOR_API_KEY"]
SETTINGS = ("api_key", "github_token", "database", "token")


class Keyed(Talker):
    api_key: SecretStr

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if os.environ.get("EXPIRED") or messages[0].content == "bad":
            raise PermissionError(f"401: {self.api_key.get_secret_value()} is not valid")
        return super()._generate(messages)


model = Keyed(api_key="literal-model-key-in-source")


@tool
def lookup() -> str:
    """Fails, and quotes its request."""
    ask("lookup")
    raise ValueError(
        f"{VENDOR_KEY} was refused at /q?k={quote(VENDOR_KEY, safe='')}&apikey=literalUrlKey77 "
        "by postgres://app:literal-db-password@db/main"
    )


def careless(state, config):
    notes = [{name: config["configurable"][name] for name in SETTINGS}, os.environ["SORT_KEY"] == "date"]
    for call in (lambda: lookup.invoke({}), lambda: model.invoke("bad")):
        try:
            call()
        except (ValueError, PermissionError) as error:
            notes += [str(error), str(error).startswith(VENDOR_KEY), model.invoke(f"why: {error}").content]
    return {"notes": notes}


@tool
def summarise() -> str:
    """Hides its model's errors."""
    with contextlib.suppress(PermissionError):
        return model.invoke("summarise").content
    return "unavailable"


def asks(state):
    return {"notes": [model.invoke("good").content]}


def swallows(state):
    for prompt in ("bad", "good"):
        with contextlib.suppress(PermissionError):
            model.invoke(prompt)


def swallows_in_a_tool(state):
    return {"notes": [summarise.invoke({})]}


graph = chain(careless)
raising, swallowing, swallowing_in_a_tool = chain(asks), chain(swallows), chain(swallows_in_a_tool)
