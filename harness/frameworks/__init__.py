"""All that the judge knows of LangGraph, of our engine and of Agno. Start with `protocol.py`.

This file imports nothing, because every layer may import `names`.
"""
