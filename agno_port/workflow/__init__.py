"""The Agno-style API: dataclass states, their manager, and workflows. Its names come from `agno_port`."""
