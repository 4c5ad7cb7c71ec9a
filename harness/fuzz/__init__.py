"""Differential fuzzing: random graphs and calls, run on LangGraph and on the engine.

A *case* is plain data: one graph, and the calls to make on one thread of it (`cases`, made by `generator`).
`graphs` builds it with either library. `arms` makes the calls, and after each notes what ran, the events, the
result, the state and the history. LangGraph is the *oracle*, and three *arms* must show the same:

    native      built with our `StateGraph`, on our saver
    ported      built with LangGraph and ported, on LangGraph's saver
    switching   LangGraph and the port take turns on one thread

`scheduler` runs parallel tasks in one fixed order, so that a difference is no race. `comparison` finds each
arm's first difference. Where LangGraph itself crashes or corrupts, `exemptions` says what is still compared,
going by the oracle's run alone. `campaign` runs many cases, and `shrinker` makes a failing one small.

The fuzzer has its own `values` and its own comparison, so that it is a second opinion beside the judge's.
"""
