"""What the caller gives the app in one variation: its input, its config and its answers to pauses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from harness.explore.variations import CONFIG, VALUE, Choice, Variation, changed
from harness.formats.scenario import Settings
from harness.formats.trace import Run
from harness.values.frozen import Frozen

_PAUSE = "pause"
_FURTHER_ANSWERS = 4  # in a row, beyond the recorded ones
_ANSWERS = {"resume", "answers"}


class Given:
    """Iterating over it gives the turns. Each is decided when it is due, since the run may be paused then."""

    def __init__(
        self, recorded: Settings, variation: Variation, runs: list[Run], fill: Callable[[Any], Any]
    ) -> None:
        """`runs` grows as the app runs, and `fill` puts the secrets into a value."""
        self._recorded, self._variation, self._runs, self._fill = recorded, variation, runs, fill
        self._counts: Counter[str] = Counter()
        self.choices: list[Choice] = []
        self.turns: list[dict[str, Any]] = []
        self.input = None if recorded.input is None else self._chosen("input", "the input", recorded.input)
        self.config = dict(recorded.config)
        if "context" in self.config:
            self.config["context"] = self._chosen("context", "the context", self.config["context"])
        if settings := self._chosen(CONFIG, "the config", self.config.get("configurable", {})):
            self.config["configurable"] = settings

    def __bool__(self) -> bool:
        return bool(self._recorded.turns) or any(one.site.startswith(_PAUSE) for one in self._variation)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for turn in self._decided():
            self.turns.append(turn)
            yield self._fill(turn)

    def finish(self) -> bool:
        """Offer to answer a pause that the run has ended in. Says whether the turns replay as they ran."""
        if self._is_paused():
            self._answer(self._usual_answer(), is_recorded=False)
        return bool(self) == bool(self.turns) or bool(self._runs and self._runs[-1].thread and not self)

    def _decided(self) -> Iterator[dict[str, Any]]:
        for number, turn in enumerate(self._recorded.turns, 1):
            if "input" in turn:
                yield from self._further_answers()
            if name := next((name for name in ("input", "update") if name in turn), None):
                yield turn | {
                    name: self._chosen(f"turn {number}", f"the {name} of turn {number}", turn[name])
                }
            elif not self._is_paused():
                yield turn if "answers" not in turn else {"continue": True}
            else:
                own = turn.get("answers") or [turn.get("resume", self._usual_answer()[0])]
                yield {key: turn[key] for key in turn.keys() & {"config"}} | self._answer(
                    own, is_recorded=True
                )
        yield from self._further_answers()

    def _further_answers(self) -> Iterator[dict[str, Any]]:
        for _ in range(_FURTHER_ANSWERS if self._variation else 0):
            if self._is_paused():
                yield self._answer(self._usual_answer(), is_recorded=False)

    def _answer(self, values: list[Frozen], *, is_recorded: bool) -> dict[str, Any]:
        tasks = self._runs[-1].steps[-1].tasks if self._runs[-1].steps else []
        asking = [task.node for task in tasks for _ in task.interrupts]
        given = [
            self._chosen(f"{_PAUSE} {node}", "the answer to its pause", value, node, is_recorded=is_recorded)
            for node, value in zip(asking, values + values[-1:] * len(asking), strict=False)
        ]
        if not asking:  # it has stopped before or after a node
            self._chosen(_PAUSE, "the pause is continued, so it", None, is_recorded=is_recorded)
            return {"continue": True}
        return {"resume": given[0]} if len(given) == 1 else {"answers": given}

    def _usual_answer(self) -> list[Frozen]:
        """The last one, which has let the recorded run go on."""
        turns = reversed(self._recorded.turns)
        return next(
            (one.get("answers") or [one["resume"]] for one in turns if one.keys() & _ANSWERS), ["yes"]
        )

    def _is_paused(self) -> bool:
        return bool(self._runs) and self._runs[-1].is_paused and not self._runs[-1].error

    def _chosen(
        self, site: str, subject: str, value: Frozen, node: str | None = None, *, is_recorded: bool = True
    ) -> Frozen:
        self._counts[site] += 1
        self.choices.append(Choice(site, str(self._counts[site]), subject, node, {VALUE: value}, is_recorded))
        return changed(self.choices[-1], self._variation)[VALUE]
