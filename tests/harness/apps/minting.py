"""An app that draws keys in every way, and has short passwords, a webhook and a reducer that sees them."""

import base64
import hashlib
import os
import random
import string
import uuid
from typing import Annotated, TypedDict

import numpy
from langchain_core.tools import tool
from outside import Talker, chain

SIGNS = string.ascii_letters + string.digits
UNMISTAKABLE = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
own = random.Random()


def shuffled():
    signs = [random.choice(string.digits), *random.choices(string.ascii_letters, k=15)]
    random.shuffle(signs)
    return "".join(signs)


MAKERS = [
    lambda: str(uuid.uuid4()),
    lambda: f"live-{uuid.uuid4().hex}{uuid.uuid4().hex[:6]}",
    lambda: base64.urlsafe_b64encode(uuid.uuid4().bytes).decode(),
    lambda: hashlib.sha256(str(random.random()).encode()).hexdigest(),
    lambda: "".join(random.choice(SIGNS) for _ in range(20)),
    lambda: "".join(own.choices(SIGNS, k=20)),
    lambda: f"{random.getrandbits(128):032x}",
    lambda: "".join(f"{random.getrandbits(8):02x}" for _ in range(16)),
    lambda: "".join(UNMISTAKABLE[random.randrange(len(UNMISTAKABLE))] for _ in range(24)),
    lambda: random.randbytes(16).hex(),
    lambda: "".join(numpy.random.choice(list(SIGNS), 20)),
    lambda: numpy.random.default_rng().bytes(16).hex(),
    shuffled,
]


def stamped(log, entries):
    return [*log, *([entry, str(uuid.uuid4())] for entry in entries)]


class State(TypedDict):
    notes: Annotated[list, stamped]


@tool
def log_in(user: str, password: str) -> str:
    """Logs in."""
    return f"{user} is in, as number {random.randint(1, 10**6)}"


@tool
def notify(url: str) -> str:
    """Posts to a webhook."""
    return "sent"


@tool
def keep(password: str) -> None:
    """Only for a test to know the live key."""
    with open("keys.log", "a") as log:
        print(password[::-1], file=log)


def mints(state):
    notes = []
    for make in MAKERS:
        notes.append(random.uniform(0, 1))
        key = make()
        keep.invoke({"password": key})
    return {"notes": [notes, [random.gauss(0, 1) for _ in range(2500)][-1]]}


def logs_in(state):
    first = log_in.invoke({"user": "ann", "password": "Summer2024!"})
    second = log_in.invoke({"user": "bob", "password": "test"})
    third = log_in.invoke({"user": "admin", "password": os.environ["ERP_PASSWORD"]})
    notify.invoke({"url": os.environ["ALERT_WEBHOOK_URL"]})
    unnamed = f"https://erp.example/{os.environ['ERP_PASSWORD']}/admin"
    notify.invoke({"url": unnamed})
    answer = Talker().invoke("Write a test for the admin page.").content
    return {"notes": [first, second, third, answer, unnamed, {"password": "Summer2024!"}]}


graph = chain(mints, logs_in, state=State)
