"""A value is held to what its samples share, and to nothing else."""

import time

import pytest

from harness.compare.steady import misfit

TOOK = ["took 0.31 s: BUY", "took 0.02 s: BUY"]
RETRIED = ["start\nretry 1\n\ndone\n", "start\n\ndone\n"]
RACED = ["a\nb\nc", "b\na\nc"]
HEADERS = [{"op": "Get", "nonce": "8f3a", "retry": "1"}, {"op": "Get", "nonce": "77c1"}]
NAMED = [{"out-8f3a.txt": "BUY"}, {"out-77c1.txt": "BUY"}]
ROWS = [[["ann", 0.31], ["bob", 0.5]], [["ann", 0.02], ["bob", 0.5]]]


@pytest.mark.parametrize(
    ("samples", "actual"),
    [
        (TOOK, "took 12.5 s: BUY"),
        (TOOK, "took 3e-05 s: BUY"),
        (["0.31,BUY", "0.02,BUY"], "1.7,BUY"),
        (["2027-01-02 10:00:01,120 paid", "2027-01-02 10:00:02,877 paid"], "2027-03-04 11:12:13,000 paid"),
        (["in /tmp/tmpa_b1/x", "in /tmp/tmpzzzz/x"], "in /tmp/tmp0_0_/x"),
        (["key ab-cd ok", "key ef-gh ok"], "key ijklm ok"),
        (["耗时0.31秒买入", "耗时0.02秒买入"], "耗时0.5秒买入"),
        (RETRIED, "start\nretry 1\nretry 2\n\ndone\n"),
        (RACED, "c\nb\na"),
        (HEADERS, {"op": "Get", "nonce": "0000"}),
        (HEADERS, {"op": "Get", "nonce": "0000", "retry": "2"}),
        (NAMED, {"out-abcd.txt": "BUY"}),
        (ROWS, [["ann", 9.0], ["bob", 0.5]]),
        ([None, 3], "anything"),
    ],
)
def test_what_varies_is_left_out(samples, actual):
    assert misfit(samples, actual) is None


@pytest.mark.parametrize(
    ("samples", "actual", "path"),
    [
        ([1], 1.0, ()),
        ([1, 1], True, ()),
        ([0.1, 0.2], "0.3", ()),
        (TOOK, "took 0.31 s: SELL", ()),
        (TOOK, "took 0.31 s: BUY twice", ()),
        (TOOK, "took long s: BUY", ()),
        (TOOK, "took 0.31 s: BUY\nand more", (1,)),
        (["id 8f3a", "id 77c1"], "id 8f3a FAILED", ()),
        (["id 8f3a", "id 77c1"], "id ", ()),
        (["耗时0.31秒买入", "耗时0.02秒买入"], "耗时0.5秒卖出", ()),
        (RETRIED, "start\ngiving up\n\ndone\n", (1,)),
        (RETRIED, "done\n\nstart\n", (0,)),
        (RACED, "a\nb", (2,)),
        (RACED, "a\nb\nc\nc", (3,)),
        (HEADERS, {"op": "Delete", "nonce": "0000"}, ("op",)),
        (HEADERS, {"op": "Get"}, ("nonce",)),
        (HEADERS, {"op": "Get", "nonce": "0000", "force": "1"}, ("force",)),
        (NAMED, {"out-abcd.txt": "SELL"}, ("out-8f3a.txt",)),
        (NAMED, {"log-abcd.txt": "BUY"}, ("out-8f3a.txt",)),
        (NAMED, {}, ("out-8f3a.txt",)),
        (ROWS, [["ann", 9.0], ["bob", 0.6]], (1, 1)),
        (ROWS, [["bob", 0.5], ["ann", 9.0]], (0, 0)),
    ],
)
def test_the_rest_is_compared(samples, actual, path):
    assert misfit(samples, actual).path == path


def test_order_can_be_waived():
    assert misfit(["a\nb"], "b\na", is_ordered=False) is None
    assert misfit(["a\nb"], "b\nb", is_ordered=False)


def test_long_texts_take_no_long_time():
    def log(stamp):
        lines = [f"{stamp}.{number} item {number}" for number in range(3000)]
        return "\n".join([*lines, ",".join(f"{stamp}.{number}" for number in range(3000))])

    start = time.process_time()
    for is_ordered in (True, False):
        assert misfit([log(1), log(2)], log(3), is_ordered=is_ordered) is None
        assert misfit([log(1), log(2)], log(3) + "!", is_ordered=is_ordered)
    assert time.process_time() - start < 10
