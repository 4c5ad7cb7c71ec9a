"""Steps for a renewal to reuse or redo. The tests edit the words in capitals."""

import datetime
import os
import sqlite3
import uuid
from pathlib import Path

import httpx
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

model = ChatOpenAI(model="scripted", temperature=0)


def site(path):
    return os.environ["SITE"] + path


@tool
def quote(symbol: str) -> str:
    """Look a price up."""
    return "PRICE " + httpx.get(site(f"/info?of={symbol}")).text


@tool
def pay(amount: int) -> str:
    """Pay."""
    return "PAID " + httpx.post(site("/size"), json={"amount": amount}).text


def plan(state):
    stamp = f"{datetime.datetime.now().isoformat()} {uuid.uuid4()}"
    return {"messages": [("user", stamp), model.invoke(f"PLAN at {stamp}")]}


def look(state):
    return {"messages": [("user", quote.invoke({"symbol": "SYMBOL"}))]}


def order(state):
    return {"messages": [("user", pay.invoke({"amount": 100}))]}


def confirm(state):
    return {"messages": [("user", httpx.get(site("/info?of=RECEIPT")).text)]}


def book(state):
    counter = Path("runs.txt")
    runs = int(counter.read_text()) + 1 if counter.exists() else 1
    counter.write_text(str(runs))
    with sqlite3.connect("orders.db") as database:
        database.execute("create table if not exists orders (note)")
        database.execute("insert into orders values ('NOTE')")
        (rows,) = database.execute("select count(*) from orders").fetchone()
    return {"messages": [("user", f"run {runs}, row {rows}")]}


def sum_up(state):
    return {"messages": [model.invoke([*state["messages"], ("user", "SUMMARY")])]}


steps = [plan, look, order, confirm, book, sum_up]
graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "plan").compile()
