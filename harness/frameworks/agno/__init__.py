"""The adapter for hand-written Agno workflows."""
