"""The `Backend` interface, on all four."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from agno_port.checkpoint.backends.base import Change, Extent, LogEntry

pytestmark = pytest.mark.parametrize("kind", ["memory", "SQLite", "PostgreSQL", "Redis"])

LONG = "".join(chr(0x4E00 + n * n % 20_000) for n in range(9000))  # too varied to compress into an index
NAMES = [
    *(
        "",
        " ",
        "a",
        "A",
        "a ",
        "a:",
        ":a",
        "a:b",
        "a|b",
        "{a}",
        "a*",
        "[a]",
        "a?",
        "%",
        "_",
        "%s",
        "%(thread)s",
    ),
    *("1", "01", "1.0", "NULL", "threads", "stamp", "'; DROP TABLE x; --", '"', "\\", "a\r\n", "\ufeffa"),
    *(
        "线程",
        "\u00e9",
        "e\u0301",
        "🙂",
        "\0",
        "a\0",
        "a\0b",
        "a\0c",
        "\ud83d",
        "\udc80",
        LONG + "a",
        LONG + "b",
    ),
]


@pytest.fixture
def backend(open_saver):
    return open_saver().backend


def checkpoints(numbers, namespace=""):
    return [LogEntry(namespace, number, f"id{number}", b"data%d" % number) for number in numbers]


def dumped(backend, thread):
    stamp, entries = backend.dump(thread)
    return stamp, Counter(entries)


def test_an_unknown_thread_is_empty(backend):
    backend.delete("t")
    backend.release("t", "w")

    assert backend.extent("t", "") == Extent(None, 0, 0)
    assert backend.number_of("t", "", "id0") is None
    assert (backend.checkpoints("t", "", 0, 9), backend.notes("t", "", 0, 9)) == ({}, [])
    assert (backend.threads(), backend.dump("t")) == ([], (None, []))


def test_what_was_written_is_read_by_range_id_and_dump(backend, open_saver):
    notes = [LogEntry("", 255, None, b"same"), LogEntry("", 255, None, b"same"), LogEntry("", 256, None, b"")]
    large = LogEntry("sub", 0, "id255", bytes(range(256)) * 8000)
    assert backend.write("t", Change(None, "1", "w", checkpoints(range(257))[::-1]))
    assert backend.write("t", Change("1", "2", "w", notes))
    assert backend.write("t", Change("2", "3", "w", [large, *checkpoints([257])]))
    assert backend.write("t", Change("3", "4", "w", []))
    other = open_saver().backend

    assert [other.extent("t", name) for name in ("", "sub", "no")] == [
        ("4", 0, 258),
        ("4", 0, 1),
        ("4", 0, 0),
    ]
    assert [other.number_of("t", name, "id255") for name in ("", "sub", "no")] == [255, 0, None]
    assert other.checkpoints("t", "", 255, 257) == {255: b"data255", 256: b"data256"}
    assert other.checkpoints("t", "", 257, 999) == {257: b"data257"}
    assert other.checkpoints("t", "", -5, 1) == {0: b"data0"}
    assert other.checkpoints("t", "", 5, 5) == other.checkpoints("t", "", 6, 5) == {}
    assert other.checkpoints("t", "sub", 0, 1) == {0: large.data}
    assert other.notes("t", "", 0, 256) == [(255, b"same")] * 2
    assert (other.notes("t", "", 256, 257), other.notes("t", "sub", 0, 999)) == ([(256, b"")], [])
    assert dumped(other, "t") == ("4", Counter([*checkpoints(range(258)), *notes, large]))


def test_a_write_needs_the_current_stamp(backend):
    assert not backend.write("t", Change("1", "2", "w", checkpoints([0])))
    assert backend.threads() == []
    assert backend.write("t", Change(None, "1", "w", checkpoints([0])))
    for expected in (None, "0"):
        for replaces_all in (False, True):
            assert not backend.write("t", Change(expected, "2", "w", checkpoints([1]), replaces_all))

    assert backend.dump("t") == ("1", checkpoints([0]))


def test_replacing_and_deleting_leave_nothing_behind_and_spare_other_threads(backend):
    old = [*checkpoints(range(4)), *checkpoints([0], "sub"), LogEntry("", 3, None, b"note")]
    for thread in ("t", "other"):
        backend.write(thread, Change(None, "1", "w", old))

    assert backend.write("t", Change("1", "2", "w", checkpoints([3, 2]), replaces_all=True))
    assert backend.write("t", Change("2", "3", "w", checkpoints([4])))
    assert dumped(backend, "t") == ("3", Counter(checkpoints([2, 3, 4])))
    assert (backend.extent("t", ""), backend.extent("t", "sub")) == (("3", 2, 5), ("3", 0, 0))
    assert backend.number_of("t", "", "id1") is None

    backend.delete("t")
    assert (backend.threads(), backend.extent("t", "")) == (["other"], (None, 0, 0))
    assert not backend.write("t", Change("3", "4", "w", checkpoints([5])))
    assert backend.write("t", Change(None, "1", "w", checkpoints([0])))
    assert backend.dump("t") == ("1", checkpoints([0]))
    assert dumped(backend, "other") == ("1", Counter(old))


def test_any_text_names_a_thread_or_a_namespace_of_its_own(backend):
    places = [*((name, "") for name in NAMES), *(("t", name) for name in NAMES), ("t:a", "b"), ("t\0a", "b")]
    for index, (thread, namespace) in enumerate(places):
        entry = LogEntry(namespace, 0, "id", b"%d" % index)
        assert backend.lease(thread, f"holder of {thread!a}"[-99:], 60)
        change = Change(backend.extent(thread, "").stamp, str(index), f"holder of {thread!a}"[-99:], [entry])
        assert backend.write(thread, change)

    found = [backend.checkpoints(thread, namespace, 0, 9) for thread, namespace in places]
    assert found == [{0: b"%d" % index} for index in range(len(places))]
    assert sorted(backend.threads()) == sorted({thread for thread, _ in places})
    assert sorted(entry.namespace for entry in backend.dump("t")[1]) == sorted(NAMES)
    assert {backend.number_of("t", "", name) for name in NAMES} == {None}
    for name in ("a*", "%", "a\0", "\ud83d"):
        backend.delete(name)
        assert name not in backend.threads()
    assert len(backend.threads()) == len(NAMES) + 3 - 4


def test_a_lease_keeps_others_out_until_its_holder_releases_it(backend):
    assert backend.lease("t", "holder", 60) and backend.lease("t", "holder", 60)
    assert (backend.threads(), backend.extent("t", "").stamp, backend.dump("t")) == ([], None, (None, []))
    backend.release("t", "other")
    assert not backend.lease("t", "other", 60)
    assert not backend.write("t", Change(None, "1", "other", checkpoints([0])))
    assert backend.write("t", Change(None, "1", "holder", checkpoints([0])))
    assert not backend.write("t", Change("1", "2", "other", checkpoints([1])))
    assert backend.write("t", Change("1", "2", "holder", checkpoints([0]), replaces_all=True))
    backend.delete("t")
    assert not backend.lease("t", "other", 60)

    backend.release("t", "holder")
    assert backend.write("t", Change(None, "1", "third", checkpoints([0])))
    assert backend.lease("t", "other", 60)
    backend.release("t", "other")
    assert backend.dump("t") == ("1", checkpoints([0]))


def test_a_lease_runs_out_unless_it_is_renewed(backend):
    for thread in ("lapsed", "renewed"):
        backend.lease(thread, "holder", 0.01)
    backend.lease("renewed", "holder", 60)
    time.sleep(0.03)

    assert not backend.lease("renewed", "other", 60)
    assert backend.write("lapsed", Change(None, "1", "third", checkpoints([0])))
    assert backend.lease("lapsed", "other", 60)
    assert not backend.lease("lapsed", "holder", 60)
    assert not backend.write("lapsed", Change("1", "2", "holder", checkpoints([1])))


def test_of_simultaneous_writers_or_lessees_exactly_one_wins(open_saver):
    backends, start = [open_saver().backend for _ in range(2)] * 2, threading.Barrier(4, timeout=30)

    def compete(index):
        wins = []
        for number in range(10):
            start.wait()
            change = Change(
                str(number) if number else None, str(number + 1), str(index), checkpoints([number])
            )
            wins += [backends[index].write("t", change), backends[index].lease(str(number), str(index), 60)]
        return wins

    with ThreadPoolExecutor(4) as threads:
        assert list(map(sum, zip(*threads.map(compete, range(4)), strict=True))) == [1] * 20


def test_a_dump_is_of_one_moment(backend, open_saver):
    def entries(number):
        return [*checkpoints([number]), *checkpoints([number], "sub"), LogEntry("", number, None, b"")]

    def rewrite():
        for number in range(1, 60):
            assert backend.write("t", Change(str(number - 1), str(number), "w", entries(number), True))

    reader = open_saver().backend
    backend.write("t", Change(None, "0", "w", entries(0)))
    with ThreadPoolExecutor() as threads:
        writing, stamp = threads.submit(rewrite), None
        while stamp != "59":
            stamp, found = dumped(reader, "t")
            assert found == Counter(entries(int(stamp)))
            assert not (writing.done() and writing.exception())
