"""The adapter for our own engine. It goes through the engine's public names and `agno_port.observing`.

Importing the engine patches LangGraph, so a live run and a baseline must not do that unless the app does.
These modules cannot be imported late either, since by then the app may own the name `harness`. So they are
imported at the start, and import the engine only inside their functions.
"""
