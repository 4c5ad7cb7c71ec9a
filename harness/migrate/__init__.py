"""Rewriting an app's LangGraph imports to `agno_port`, and listing what has to be done by hand."""
