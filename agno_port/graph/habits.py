"""Behaviour that LangGraph changed between releases. A ported graph keeps that of its own release."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Habits:
    """The defaults are those of the newest release, and of graphs built with our API."""

    # Early is before a write is streamed or saved. Otherwise a message gets its id from the reducer.
    names_merged_messages_early: bool = True  # those of the run's input too
    names_delta_messages_early: bool = True
    converts_delta_messages: bool = True  # texts and pairs, written to a delta channel of messages
    names_input_from_run_id: bool = True
    questions_in_values: Literal["with the state", "alone", "never"] = "with the state"
    groups_task_results: bool = True  # by key; otherwise the `tasks` stream lists (key, value) pairs
    shows_task_metadata: bool = True
    names_integration: bool = True  # `ls_integration` in the callbacks' metadata
    settings_in_metadata: Literal["none", "all but secrets", "all"] = "none"  # from `configurable`
    adds_up_configs: bool = True  # otherwise a call's tags, metadata and so on replace the graph's own
    forks_on_rerun: bool = True
    needs_ids_for_parallel_answers: bool = True
    edits_follow_finished_tasks: Literal["never", "at the head", "always"] = "never"
    credits_edits_to_tasks: bool = True  # an edit is shown as the result of the task it replaces
    hides_answered_questions: bool = True  # from a finished task in `get_state`
    lists_tasks_that_ask_again: bool = True  # otherwise one answer takes a task out of `next`


NEWEST = Habits()
