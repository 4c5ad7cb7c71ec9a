"""Imported as soon as LangChain's `Runnable` is. From then on every graph counts as one."""

from langchain_core.runnables.base import Runnable

from agno_port.compat.runnable import RunnableMixin

Runnable.register(RunnableMixin)
