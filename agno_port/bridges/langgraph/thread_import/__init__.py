"""Bringing a thread from a LangGraph saver into our log."""
