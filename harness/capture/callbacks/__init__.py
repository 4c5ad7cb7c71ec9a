"""The callbacks of the runs inside a call's body, which a replay repeats when it skips that body.

Token counters, the `messages` stream mode and `astream_events` all listen to LangChain's callback managers.
In a live run, `noting` makes an effect of each thing that a manager is told inside a body, if any handler
listens. In a replay, `repeating` tells new managers the same things, as children of the running call. No
model or tool runs for that, so nothing enters the ledger.

An effect's value has the manager's `method` and the `run` that it is about. One that starts a run also says
who heard of it. Those are found again in the config that the call inherits, or, if they are bound to a model
or the like, under their names in the body's fingerprint. A run's tokens are all kept with its first, as
`chunks`, where the scrubber finds a secret that they split.
"""
