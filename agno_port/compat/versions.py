"""What changed in which release of LangGraph, and the flags that make the engine behave as one does.

`port` takes the flags of the installed release, and `behaves_as` those of the one that it names. To follow
a new change, list it in `CHANGES`, give `VersionFlags` a field whose default is the new behaviour, and set
that in `flags_of`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class VersionFlags:
    """Behaviour that LangGraph changed between releases. The defaults are those of the newest."""

    recursion_limit: int = 10007
    agents_see_is_last_step: bool = False  # in the default state of a ready-made agent
    # Otherwise our `ToolNode` tells the model about any error, and about bad arguments in pydantic's words.
    tool_errors_end_the_run: bool = True
    # Early is before a write is streamed or saved. Otherwise a message gets its id from the reducer.
    names_merged_messages_early: bool = True  # those of the run's input too
    names_delta_messages_early: bool = True
    converts_delta_messages: bool = True  # texts and pairs, written to a delta channel of messages
    names_input_from_run_id: bool = True
    interrupts_in_values: Literal["with the state", "alone", "never"] = "with the state"
    groups_task_results: bool = True  # by key; otherwise the `tasks` stream lists (key, value) pairs
    shows_task_metadata: bool = True
    names_integration: bool = True  # `ls_integration` in the callbacks' metadata
    settings_in_metadata: Literal["none", "all but secrets", "all"] = "none"  # from `configurable`
    adds_up_configs: bool = True  # otherwise a call's tags, metadata and so on replace the graph's own
    inherits_tags_once: bool = True
    own_thread_makes_a_root: bool = True  # of a graph that a node calls with a thread id
    retries_keep_resume_values: bool = True  # otherwise a retried node raises its interrupts again
    expires_before_routers: bool = True  # otherwise a router still sees the last step's ephemeral values
    resumes_in_name_order: bool = True  # otherwise in the order in which the nodes were added
    tokens_name_their_task: bool = True  # otherwise the namespace in their metadata lacks the task's id
    forks_on_rerun: bool = True
    # Otherwise subgraphs go on where they stopped, and old resume values count.
    rewinds_on_rerun: bool = True
    keeps_old_checkpoints: bool = True  # otherwise a Command or an edit is also noted on the one it names
    # Otherwise a resumed step runs its finished tasks again.
    reuses_results_in_subgraphs: bool = True
    reuses_results_at_named_checkpoint: bool = True
    streams_last_checkpoint: bool = True  # at `interrupt_after` and at the recursion limit
    streams_lone_failure: bool = True  # the events of a step's only task, if it fails
    needs_ids_for_parallel_resumes: bool = True
    edits_follow_finished_tasks: Literal["never", "at the head", "always"] = "never"
    credits_edits_to_tasks: bool = True  # an edit is shown as the result of the task it replaces
    hides_resumed_interrupts: bool = True  # from a finished task in `get_state`
    lists_tasks_that_interrupt_again: bool = (
        True  # otherwise an answer or a handled error counts as finishing
    )


NEWEST = VersionFlags()


OLDEST = "0.6.0"

# The first published release that has each change.
CHANGES = {
    "scratchpad is internal": "0.6.3",
    "is_last_step left out of agents": "0.6.3",
    "resumes in name order": "0.6.4",
    "values expire before routers": "0.6.7",
    "interrupts alone in values": "0.6.8",
    "parallel resumes need ids": "0.6.8",
    "subgraphs reuse results": "0.6.8",
    "subgraphs stop reusing results": "0.6.10",
    "task results by key": "0.6.10",
    "edits credited to tasks": "0.6.10",
    "edits always follow finished tasks": "0.6.10",
    "secrets kept out of metadata": "1.0.0",
    "Overwrite": "1.0.2",
    "tool errors end the run": "1.0.2",  # the first to require langgraph-prebuilt 1.0.2
    "edits never follow finished tasks": "1.0.3",
    "interrupts with the state in values": "1.0.4",
    "recursion limit of 10000": "1.0.6",
    "GraphOutput": "1.1.0",
    "ReplayState": "1.1.0",
    "recursion limit of 10007": "1.1.4",
    "ls_integration": "1.1.4",
    "ExecutionInfo with ids": "1.1.5",
    "ServerInfo": "1.1.5",
    "GraphCallbackHandler": "1.1.8",
    "reruns fork": "1.1.8",
    "settings kept out of metadata": "1.1.8",
    "tokens lose the task id": "1.1.8",
    "tokens regain the task id": "1.1.9",
    "DeltaChannel": "1.2.0",
    "draining": "1.2.0",
    "error handlers": "1.2.0",
    "event protocol": "1.2.0",
    "timeouts": "1.2.0",
    "tools stream": "1.2.0",
    "early ids in deltas": "1.2.2",
    "NodeCancelledError": "1.2.4",
    "configs add up": "1.2.4",
    "task metadata": "1.2.4",
    "own thread makes a root": "1.2.6",
    "trace policies": "1.2.11",
    "response_schema": "1.2.12",
    "resumed interrupts hidden": "1.2.13",
    "tasks that interrupt again listed": "1.2.13",
    "old checkpoints kept": "1.2.13",
    "delta writes become messages": "1.2.15",
    "every resume reuses results": "1.2.16",
    "last checkpoint streamed": "1.2.18",
    "lone failure streamed": "1.2.18",
    "tags inherited once": "1.2.18",
    "strict resumes": "1.2.20",
    "an id for each interrupt": "1.2.20",
    "retries keep resume values": "1.2.20",
    "early ids for add_messages": "1.2.25",
    "input ids from the run id": "1.3.1",
    "TranscriptChannel": "1.3.2",
    "transcript forks": "1.3.3",
}


def release_of(text: str) -> tuple[int, ...]:
    """A pre-release, development or local version counts as the release that it names."""
    found = re.match(r"v?(?:\d+!)?(\d+)(?:\.(\d+))?(?:\.(\d+))?", text)
    if found is None:
        raise ValueError(f"'{text}' is not a version")
    return tuple(int(number or 0) for number in found.groups())


def flags_of(version: str | None) -> VersionFlags:
    """Those of a release of LangGraph, or of the newest."""
    if version is None:
        return NEWEST
    if not isinstance(version, str):
        raise TypeError(f'behaves_as takes a LangGraph version as a text, such as "0.6.7", not {version!r}')
    release = release_of(version)
    if release < release_of(OLDEST):
        raise ValueError(f"The engine behaves as LangGraph {OLDEST} or later does, not as {version}")

    def has(change: str) -> bool:
        return release >= release_of(CHANGES[change])

    return VersionFlags(
        recursion_limit=(
            10007 if has("recursion limit of 10007") else 10000 if has("recursion limit of 10000") else 25
        ),
        agents_see_is_last_step=not has("is_last_step left out of agents"),
        tool_errors_end_the_run=has("tool errors end the run"),
        names_merged_messages_early=has("early ids for add_messages"),
        names_delta_messages_early=has("early ids in deltas"),
        converts_delta_messages=has("delta writes become messages"),
        names_input_from_run_id=has("input ids from the run id"),
        interrupts_in_values=(
            "with the state"
            if has("interrupts with the state in values")
            else "alone"
            if has("interrupts alone in values")
            else "never"
        ),
        groups_task_results=has("task results by key"),
        shows_task_metadata=has("task metadata"),
        names_integration=has("ls_integration"),
        settings_in_metadata=(
            "none"
            if has("settings kept out of metadata")
            else "all but secrets"
            if has("secrets kept out of metadata")
            else "all"
        ),
        adds_up_configs=has("configs add up"),
        inherits_tags_once=has("tags inherited once"),
        own_thread_makes_a_root=has("own thread makes a root"),
        retries_keep_resume_values=has("retries keep resume values"),
        expires_before_routers=has("values expire before routers"),
        resumes_in_name_order=has("resumes in name order"),
        tokens_name_their_task=has("tokens regain the task id") or not has("tokens lose the task id"),
        forks_on_rerun=has("reruns fork"),
        rewinds_on_rerun=has("ReplayState"),
        keeps_old_checkpoints=has("old checkpoints kept"),
        reuses_results_in_subgraphs=has("every resume reuses results")
        or (has("subgraphs reuse results") and not has("subgraphs stop reusing results")),
        reuses_results_at_named_checkpoint=has("every resume reuses results"),
        streams_last_checkpoint=has("last checkpoint streamed"),
        streams_lone_failure=has("lone failure streamed"),
        needs_ids_for_parallel_resumes=has("parallel resumes need ids"),
        edits_follow_finished_tasks=(
            "never"
            if has("edits never follow finished tasks")
            else "always"
            if has("edits always follow finished tasks")
            else "at the head"
        ),
        credits_edits_to_tasks=has("edits credited to tasks"),
        hides_resumed_interrupts=has("resumed interrupts hidden"),
        lists_tasks_that_interrupt_again=has("tasks that interrupt again listed"),
    )
