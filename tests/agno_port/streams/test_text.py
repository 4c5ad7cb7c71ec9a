import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk

from agno_port.streams import compress, decompress, partial_json, redact, sentences
from tests.agno_port.streams.sources import CUTS, PROPERTY, before_failure, cut, through


@pytest.mark.parametrize(
    "marked",
    [
        "It rose 3.5%. |Really?! |See a.py or example.com/?q=1. |Done",
        "今天涨了3.5％。|他说：“买入！”|真的吗？！|（是的。）|等等……|好",
        "真的?|是的!|好.|走吧",
        'He said "Stop." |Then (he left.) |**Good.** |End',
        "Dr. Lee of the U.S. Fed, e.g. J. Doe, agrees. |So do I. |It's. |Yes",
        "\ufeff1. Buy\r\n|2. Sell.\r\n|\r\n结束。\r\n|It was 2024. |Fine",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(marked):
    text = marked.replace("|", "")
    assert through(sentences, [text]) == through(sentences, text) == marked.split("|")


def test_a_long_sentence_is_cut_at_a_pause_or_else_at_the_limit():
    assert through(sentences, ["one two three four"], 10) == ["one two ", "three four"]
    assert through(sentences, ["一二，三四五六七八九"], 5) == ["一二，", "三四五六七", "八九"]


def test_the_text_before_a_failure_is_not_lost():
    assert before_failure(sentences, ["One. Tw", "o"]) == ["One. ", "Two"]


@PROPERTY
@given(st.text('aA1 .!。…”"好，\r\n', min_size=20, max_size=60), CUTS, st.integers(1, 20))
def test_sentences_join_to_the_input_wherever_it_was_cut(text, places, limit):
    whole = through(sentences, [text], limit)
    assert through(sentences, cut(text, places), limit) == through(sentences, text, limit) == whole
    assert "".join(whole) == text
    assert all(0 < len(sentence) <= limit for sentence in whole)


def test_json_grows_and_shows_no_unfinished_number():
    chunks = ["\ufeff ", '{"name": "贵', "州 60", '0", "pri', 'ce": 1', "5.", "5, ", '"ok": true', "}"]
    assert through(partial_json, chunks) == [
        {"name": "贵"},
        {"name": "贵州 60"},
        {"name": "贵州 600"},
        {"name": "贵州 600", "price": 15.5},
        {"name": "贵州 600", "price": 15.5, "ok": True},
    ]


def is_start_of(part, whole):
    if isinstance(part, dict):
        return all(is_start_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) <= len(whole) and all(map(is_start_of, part, whole))
    return whole.startswith(part) if isinstance(part, str) else part == whole


WORDS = st.text('a1e"\\`\n 好😀', max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@PROPERTY
@given(JSON, CUTS, st.booleans(), st.sampled_from(["{}", "```json\r\n{}\r\n```\r\n", "```\n{}```"]))
def test_every_partial_value_is_a_start_of_the_whole(value, places, escaped, form):
    text = form.format(json.dumps(value, ensure_ascii=escaped))
    for chunks in (text, cut(text, places)):
        values = through(partial_json, chunks)
        assert values[-1] == value
        assert all(is_start_of(part, value) for part in values)


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        (['{"a": [1, 2'], "did not end"),
        ([], "did not end"),
        (["{} {}"], "did not end"),
        (["Sure! {", ConnectionError()], "not JSON"),
        (['"', "x" * 20, ConnectionError()], "max_length"),
    ],
)
def test_bad_json_is_an_error_as_soon_as_it_shows(chunks, message):
    with pytest.raises(ValueError, match=message):
        through(partial_json, chunks, max_length=20)


def test_the_arguments_of_a_tool_call_grow():
    pieces = [("quote", '{"of"', 0), ("order", '{"side": "b', 1), (None, ": 1}", 0), (None, 'uy"}', 1)]
    chunks = [
        AIMessageChunk("Well", tool_call_chunks=[{"name": name, "args": args, "index": index, "id": None}])
        for name, args, index in [*pieces, ("order", "{}", 2)]
    ]
    assert through(partial_json, chunks, tool="order") == [{"side": "b"}, {"side": "buy"}]


def test_text_operators_take_message_chunks():
    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "y. "}, 'Bye"']
    chunks = [AIMessageChunk('"A ke'), AIMessageChunk(""), AIMessageChunk(blocks)]
    assert through(sentences, chunks) == ['"A key. ', 'Bye"']
    assert through(redact, chunks, ["key"], mask="#") == ['"A ', '#. Bye"']
    assert through(partial_json, chunks) == ["A ke", "A key. Bye"]
    assert through(decompress, through(compress, chunks), text=True) == ['"A ke', 'y. Bye"']
    with pytest.raises(TypeError, match="gave tuple"):
        through(sentences, [(chunks[0], {})])
