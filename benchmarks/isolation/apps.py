"""Apps of three nodes that differ in their use of files and SQLite. They work in the current folder."""

import csv
import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    total: int


def make_data() -> None:
    Path("settings.json").write_text(json.dumps({"limit": 5}))
    Path("prices.json").write_text(json.dumps([{"id": number, "price": 1.5} for number in range(2000)]))
    Path("notes").mkdir()
    for number in range(30):
        Path("notes", f"{number}.md").write_text("word " * 200)
    for name, journal in (("shop.db", "delete"), ("stock.db", "wal")):
        with closing(sqlite3.connect(name)) as db, db:
            db.execute(f"pragma journal_mode = {journal}")
            db.execute("create table items (id integer primary key, name text, price integer, sold integer)")
            db.execute("create table events (id integer primary key, item integer)")
            db.executemany(
                "insert into items values (?, ?, ?, 0)", [(n, f"item {n}", n) for n in range(2000)]
            )


def _graph(node: Callable[[State], State], *, is_parallel: bool = False, saver: Any = None) -> Any:
    builder, last = StateGraph(State), START
    for name in "abc":
        builder.add_node(name, (lambda state: node(state) and None) if is_parallel else node)
        builder.add_edge(START if is_parallel else last, last := name)
    return builder.compile(checkpointer=saver)


def _count(state: State) -> State:
    return {"total": state["total"] + 1}


def _log(state: State) -> State:
    limit = json.loads(Path("settings.json").read_text())["limit"] if os.path.exists("settings.json") else 0
    with open("log.txt", "a") as log:
        log.write("done\n")
    return {"total": limit}


def no_io() -> Any:
    return _graph(_count)


def few_files() -> Any:
    return _graph(_log)


def parallel_files() -> Any:
    return _graph(_log, is_parallel=True)


def many_files() -> Any:
    def index(state: State) -> State:
        sizes = {path.name: len(path.read_text().split()) for path in sorted(Path("notes").glob("*.md"))}
        os.makedirs("out", exist_ok=True)
        with open("out/index.tmp", "w", newline="") as file:
            csv.writer(file).writerows(sizes.items())
        os.replace("out/index.tmp", "out/index.csv")
        return {"total": sum(sizes.values())}

    return _graph(index)


def large_file() -> Any:
    def summarise(state: State) -> State:
        rows = json.loads(Path("prices.json").read_text())
        Path("summary.json").write_text(json.dumps(rows[::10]))
        return {"total": len(rows)}

    return _graph(summarise)


def few_queries() -> Any:
    def look_up(state: State) -> State:
        with closing(sqlite3.connect("shop.db")) as db:
            prices = [db.execute("select price from items where id = ?", [n]).fetchone()[0] for n in range(3)]
        return {"total": sum(prices)}

    return _graph(look_up)


def commits() -> Any:
    def sell(state: State) -> State:
        with closing(sqlite3.connect("shop.db")) as db, db:
            db.execute("update items set sold = sold + 1 where id = 7")
            db.execute("insert into events (item) values (7)")
            return {"total": db.execute("select price from items where id = 7").fetchone()[0]}

    return _graph(sell)


def many_queries() -> Any:
    db = sqlite3.connect("stock.db", check_same_thread=False)
    db.execute("pragma synchronous = normal")
    db.row_factory = sqlite3.Row

    def restock(state: State) -> State:
        total = sum(row["price"] for row in db.execute("select * from items limit 200"))
        for number in range(50):
            total += db.execute("select price from items where id = ?", [number]).fetchone()["price"]
        with db:
            db.executemany("update items set sold = sold + 1 where id = ?", [[n] for n in range(20)])
        return {"total": total}

    return _graph(restock)


def bulk_update() -> Any:
    def restock(state: State) -> State:
        with closing(sqlite3.connect("shop.db")) as db, db:
            db.execute("update items set sold = sold + 1")
            return {"total": len(db.execute("select * from items").fetchall())}

    return _graph(restock)


def orm() -> Any:
    from sqlalchemy import create_engine, select
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

    class Base(DeclarativeBase):
        pass

    class Item(Base):
        __tablename__ = "items"
        id: Mapped[int] = mapped_column(primary_key=True)
        price: Mapped[int]
        sold: Mapped[int]

    engine = create_engine("sqlite:///stock.db")

    def sell(state: State) -> State:
        with Session(engine) as session, session.begin():
            items = session.scalars(select(Item).limit(10)).all()
            items[0].sold += 1
            return {"total": sum(item.price for item in items)}

    return _graph(sell)


def saver() -> Any:
    from langgraph.checkpoint.sqlite import SqliteSaver

    return _graph(_count, saver=SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False)))


APPS = (
    *(no_io, few_files, many_files, large_file, parallel_files),
    *(few_queries, many_queries, commits, bulk_update, orm, saver),
)
