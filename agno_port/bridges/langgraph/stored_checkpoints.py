"""Our checkpoints in LangGraph's stored form, and back, so that either engine can resume the other's thread.

Our checkpoint lists what is due in its `Schedule`. LangGraph's has no such list. Edges, joins and Sends are
channels there, beside the state's. Each channel has a version, and `versions_seen` has the versions that each
node has acted on. A node is due when one of its trigger channels holds a value that it has not seen.

Reading works the schedule out from those versions. Writing starts from the base's stored form, turns the
schedule into trigger channels, and gives the next version to each channel that changed. That matters twice
over: it makes the right nodes due, and most savers store a channel's value only when its version is new.
The nodes that ran are marked as having seen the newest version, from which LangGraph tells who ran last.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

from agno_port.bridges.langgraph import private
from agno_port.checkpoint.records import NO_LAST_NODE, Checkpoint, Schedule
from agno_port.compat import interop
from agno_port.compat.constants import edge_trigger
from agno_port.control import START
from agno_port.errors import UnsupportedFeatureError
from agno_port.graph.plan import Plan
from agno_port.state.channels import ABSENT, DeltaChannel, Reducing, Topic


def stored_form(checkpoint: Checkpoint) -> dict[str, Any]:
    """LangGraph's dict for a checkpoint that was loaded from one of its savers, or appended to one."""
    assert isinstance(checkpoint.stored, dict)
    return checkpoint.stored


class CheckpointFormat:
    """Converts the checkpoints of one graph. `saver` is asked only for the next version."""

    def __init__(self, plan: Plan, saver: Any) -> None:
        self._plan = plan
        self._saver = saver
        self._nodes = plan.all_nodes

    @cached_property
    def _targets(self) -> dict[str, str]:
        """The node behind each trigger channel."""
        nodes = (node for node in self._plan.nodes.values() if not node.takes_input)
        return {trigger: node.name for node in nodes for trigger in node.triggers}

    def placeholder(self, checkpoint_id: str, created_at: str) -> dict[str, Any]:
        """An empty checkpoint."""
        empty: dict[str, Any] = {"channel_values": {}, "channel_versions": {}, "versions_seen": {}}
        return {"v": private.CHECKPOINT_VERSION, "ts": created_at, "id": checkpoint_id, **empty}

    def keys_kept_as_writes(self, stored: Mapping[str, Any]) -> list[str]:
        """Between snapshots, a delta channel's value has to be replayed from the thread's writes."""
        reducing = (key for key, channel in self._plan.channels.items() if isinstance(channel, Reducing))
        return [
            key
            for key in reducing
            if key in stored["channel_versions"] and key not in stored["channel_values"]
        ]

    def read(self, found: Any, replayed: Mapping[str, Any]) -> Checkpoint:
        stored = found.checkpoint
        if stored["v"] < private.CHECKPOINT_VERSION:
            feature = (
                f"checkpoints of format {stored['v']}; continue the thread once on LangGraph to upgrade it"
            )
            raise interop.current().error(UnsupportedFeatureError)(feature)
        values = {}
        for key, channel in self._plan.channels.items():
            if key in replayed:
                value = replayed[key]
            else:
                value = private.without_snapshot(stored["channel_values"].get(key, ABSENT))
            if value is not ABSENT and not (isinstance(channel, Topic) and not value):
                values[key] = value
        parent_id = found.parent_config and found.parent_config["configurable"].get("checkpoint_id")
        schedule, last_nodes = self._schedule_in(stored), self._last_nodes_in(stored)
        return Checkpoint(
            stored["id"],
            parent_id,
            stored["ts"],
            found.metadata,
            values,
            schedule,
            last_nodes,
            newest_triggers=self._newest_in(stored),
            lists_as_declared=not stored.get("updated_channels"),
            is_blank=not stored["channel_versions"],
            stored=stored,
        )

    def write(
        self, checkpoint: Checkpoint, base: Checkpoint | None, snapshots: Collection[str]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The stored form, and the channels in it whose version is new.

        Of the delta channels, only the `snapshots` have their value in it.
        """
        before = stored_form(base) if base else self.placeholder("", "")
        versions = dict(before["channel_versions"])
        seen = dict(before["versions_seen"])  # a node's entry is replaced, never edited
        latest = max(versions.values(), default=None)
        if checkpoint.is_resumed:
            seen[private.INTERRUPT] = dict(versions)
        if checkpoint.has_run:
            latest = self._mark_as_seen(checkpoint.last_nodes, before, seen, latest)

        triggers = self._triggers_of(checkpoint.schedule, versions)
        channels = self._plan.channels
        values = {k: v for k, v in checkpoint.values.items() if not isinstance(channels[k], DeltaChannel)}
        for key in snapshots:
            values[key] = private.snapshot(checkpoint.values.get(key, channels[key].initial()))
        old = before["channel_values"]
        # A value that the last checkpoint lacks was replayed from writes, and is now stored whole.
        changed = {
            *checkpoint.changed,
            *snapshots,
            *(checkpoint.newest_triggers if checkpoint.metadata["source"] != "fork" else ()),
            *(key for key in values if key not in old),
        }
        if checkpoint.schedule.sends or old.get(private.SENDS):
            changed.add(private.SENDS)
        # Any version at all tells LangGraph that the thread can be continued.
        if START in triggers or START in old or not (versions or changed or checkpoint.is_blank):
            changed.add(START)
        arrived = checkpoint.schedule.arrived
        unfilled = {join.trigger for join in self._plan.joins if arrived.get(join) != frozenset(join.sources)}
        for trigger in self._targets.keys() & (triggers.keys() | old.keys()):
            mark = seen.get(self._targets[trigger], {}).get(trigger)
            is_due = trigger in triggers and trigger not in unfilled
            is_used = is_due and mark is not None and mark >= versions.get(trigger, mark)
            if is_used or _comparable(triggers.get(trigger, ABSENT)) != _comparable(old.get(trigger, ABSENT)):
                changed.add(trigger)

        new_versions = dict.fromkeys(changed, self._saver.get_next_version(latest, None))
        stored = {
            "v": private.CHECKPOINT_VERSION,
            "ts": checkpoint.created_at,
            "id": checkpoint.id,
            "channel_values": values | triggers,
            "channel_versions": versions | new_versions,
            "versions_seen": seen,
            # LangGraph looks for due nodes only behind these channels or, given None, behind all.
            "updated_channels": None
            if checkpoint.lists_as_declared
            else sorted({*(changed & (values.keys() | checkpoint.values.keys())), *triggers}),
        }
        return stored, new_versions

    def _mark_as_seen(self, nodes: tuple[str, ...], before: Any, seen: dict[str, Any], latest: Any) -> Any:
        """Make `nodes` those that saw the newest version, which is how LangGraph tells who ran last."""
        marks = chain.from_iterable(map(dict.values, filter(None, map(seen.get, self._nodes))))
        if latest is None or ((newest := max(marks, default=None)) is not None and newest >= latest):
            latest = self._saver.get_next_version(latest, None)
        for name, count in Counter(nodes).items():
            triggers = sorted(self._nodes[name].triggers, key=lambda one: one not in before["channel_values"])
            seen[name] = seen.get(name, {}) | dict.fromkeys(triggers[:count], latest)
        return latest

    def _triggers_of(self, schedule: Schedule, versions: Mapping[str, Any]) -> dict[str, Any]:
        channels: dict[str, Any] = dict.fromkeys(map(edge_trigger, schedule.triggered))
        channels |= {edge_trigger(name): (None, name in schedule.released) for name in schedule.held}
        for join in self._plan.joins:
            if join in schedule.arrived or join.trigger in versions:
                arrived = set(schedule.arrived.get(join, ()))
                is_deferred = join.target in self._plan.deferred
                channels[join.trigger] = (arrived, join in schedule.released) if is_deferred else arrived
        export = interop.current().export
        if schedule.sends or private.SENDS in versions:
            channels[private.SENDS] = list(map(export, schedule.sends))
        if schedule.input is not ABSENT:
            channels[START] = export(schedule.input)
        return channels

    def _schedule_in(self, stored: Mapping[str, Any]) -> Schedule:
        values, plan = stored["channel_values"], self._plan

        def is_new(node: str, trigger: str) -> bool:
            seen = stored["versions_seen"].get(node, {}).get(trigger)
            return trigger in values and (
                seen is None or stored["channel_versions"].get(trigger, seen) > seen
            )

        fired = [name for name in sorted(plan.nodes) if is_new(name, edge_trigger(name))]
        held = frozenset(fired) & plan.deferred
        released: set[Any] = {name for name in held if values[edge_trigger(name)][1]}
        arrived = {}
        for join in plan.joins:
            value = values.get(join.trigger)
            if value and join.target in plan.deferred:
                value, is_released = value
                released.update([join] if is_released else [])
            if value:
                arrived[join] = frozenset(value)
        return Schedule(
            values[START] if is_new(plan.entry.name, START) else ABSENT,
            [name for name in fired if name not in held],
            values.get(private.SENDS) or (),
            arrived,
            held,
            frozenset(released),
        )

    def _newest_in(self, stored: Mapping[str, Any]) -> frozenset[str]:
        versions = stored["channel_versions"]
        triggers = [
            trigger for node in self._nodes.values() for trigger in node.triggers if trigger in versions
        ]
        newest = max((versions[trigger] for trigger in triggers), default=None)
        return frozenset(trigger for trigger in triggers if versions[trigger] == newest)

    def _last_nodes_in(self, stored: Mapping[str, Any]) -> tuple[str, ...]:
        marks = [
            (version, name)
            for name, node in self._nodes.items()
            for channel, version in stored["versions_seen"].get(name, {}).items()
            if channel in node.triggers  # storing a delta channel whole marks it as seen by all
        ]
        if not marks:
            return NO_LAST_NODE if stored["versions_seen"].get(private.INTERRUPT) else ()
        newest = max(marks)[0]
        return tuple(name for version, name in marks if version == newest)


def _comparable(trigger: Any) -> Any:
    """A stored tuple comes back as a list, and a `goto` leaves its source where an edge leaves None."""
    if isinstance(trigger, (list, tuple)):
        return (_comparable(trigger[0]), trigger[1])
    return None if isinstance(trigger, str) else trigger
