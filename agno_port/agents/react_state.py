"""Where stored threads look for an agent's state class.

LangGraph's savers and pickle store a class by its module's name. Without this module, such a saver would give
back a plain dict for a state that names it.
"""

from agno_port.prebuilt.agent_state import AgentStatePydantic, AgentStateWithStructuredResponsePydantic

__all__ = ["AgentStatePydantic", "AgentStateWithStructuredResponsePydantic"]
