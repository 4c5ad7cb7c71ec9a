"""Behaviour that LangGraph changed between releases. A ported graph keeps that of its own release."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Habits:
    """The defaults are those of the newest release, and of graphs built with our API."""

    names_messages_early: bool = True  # a write's messages get ids before it is streamed or saved
    questions_in_values: Literal["with the state", "alone", "never"] = "with the state"
    groups_task_results: bool = True  # by key; otherwise the `tasks` stream lists (key, value) pairs
    shows_task_metadata: bool = True
    names_integration: bool = True  # `ls_integration` in the callbacks' metadata
    keeps_configurable_private: bool = True  # otherwise its plain values are copied into the metadata
    forks_on_rerun: bool = True
    needs_ids_for_parallel_answers: bool = True
    edits_follow_finished_tasks: Literal["never", "at the head", "always"] = "never"
    credits_edits_to_tasks: bool = True  # an edit is shown as the result of the task it replaces
    hides_answered_questions: bool = True  # from a finished task in `get_state`
    lists_tasks_that_ask_again: bool = True  # otherwise one answer takes a task out of `next`


NEWEST = Habits()
