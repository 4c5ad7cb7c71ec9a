"""Behaviour that LangGraph changed between releases. `port` and `behaves_as` keep that of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Habits:
    """The defaults are those of the newest release, and of a graph that names none."""

    recursion_limit: int = 10007
    # Otherwise our `ToolNode` tells the model about any error, and about bad arguments in pydantic's words.
    agents_see_is_last_step: bool = False  # in the default state of a ready-made agent
    tool_errors_end_the_run: bool = True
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
    inherits_tags_once: bool = True
    own_thread_makes_a_root: bool = True  # of a graph that a node calls with a thread id
    retries_keep_answers: bool = True  # otherwise a retried node asks its questions again
    expires_before_routers: bool = True  # otherwise a router still sees the last step's ephemeral values
    resumes_in_name_order: bool = True  # otherwise in the order in which the nodes were added
    tokens_name_their_task: bool = True  # otherwise the namespace in their metadata lacks the task's id
    forks_on_rerun: bool = True
    rewinds_on_rerun: bool = True  # otherwise subgraphs go on where they stopped, and old answers count
    keeps_old_checkpoints: bool = True  # otherwise a Command or an edit is also noted on the one it names
    # Otherwise a resumed step runs its finished tasks again.
    reuses_results_in_subgraphs: bool = True
    reuses_results_at_named_checkpoint: bool = True
    streams_last_checkpoint: bool = True  # at `interrupt_after` and at the recursion limit
    streams_lone_failure: bool = True  # the events of a step's only task, if it fails
    needs_ids_for_parallel_answers: bool = True
    edits_follow_finished_tasks: Literal["never", "at the head", "always"] = "never"
    credits_edits_to_tasks: bool = True  # an edit is shown as the result of the task it replaces
    hides_answered_questions: bool = True  # from a finished task in `get_state`
    lists_tasks_that_ask_again: bool = True  # otherwise an answer or a handled error counts as finishing


NEWEST = Habits()
