"""The name under which apps annotate a saver."""

from __future__ import annotations

from abc import ABC

from agno_port.checkpoint.saver import Saver
from agno_port.compat.base_classes import VirtualBase
from agno_port.errors import UnsupportedFeatureError


class BaseCheckpointSaver(VirtualBase, ABC):
    """Any saver, ours or LangGraph's."""

    def __init_subclass__(cls) -> None:
        raise UnsupportedFeatureError(
            f"a saver on its own BaseCheckpointSaver; derive {cls.__name__} from LangGraph's, which runs here"
        )


BaseCheckpointSaver.register(Saver)  # type: ignore[type-abstract]
