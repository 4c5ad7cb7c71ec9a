"""Data that reaches an app without a tool."""

import functools

from outside import ask


class QuotaError(Exception):
    def __init__(self, left, *, text):
        super().__init__(text)
        self.left = left


def price(symbol, days=1):
    return {"symbol": symbol, "close": ask("price"), "range": (1, days)}


async def headline():
    return ask("headline")


def pages():
    yield ask("page")
    yield ask("page")


@functools.cache
def profile():
    return ask("profile")


def exhausted():
    raise QuotaError(0, text=ask("quota"))


class Client:
    def get(self, path):
        return ask(f"get {path}")


BY_NAME = {"price": price}
