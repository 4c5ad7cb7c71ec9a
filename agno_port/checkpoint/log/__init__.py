"""The log that every saver of ours keeps, whatever database it is kept in.

A thread has one log for its graph, and one for each namespace of a subgraph. A log only grows: each step adds
a checkpoint record, and a task adds a *note* with its pending writes to the checkpoint that it started from.
A checkpoint's record holds what changed in the state, so a step costs what it wrote, not what the thread has.

Each module uses only those below it:

    saver           `LogSaver`, the base of our savers, which starts a session for each run
    maintenance     pruning, encrypting again and expiring whole threads
    durable_log     `DurableLog`: one namespace, as the engine loads from it and appends to it
    session         one run's view of a thread, through which all its writes go, and where conflicts show
    merging         the "merge" conflict policy
    reader          from records to checkpoints
    head_cache      what a saver remembers of its recent threads
    record_format   the fields of a record, apart from the state
    deltas          the state in a record: patches, and now and then a whole copy
    chain           fetching records and adding up their patches

`thread_copy` and `stored_tasks` read a thread without its graph, for backups and `agno-port threads`.
"""
