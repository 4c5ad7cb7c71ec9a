"""What an operator gets from one worker under load, on LangGraph, ported and native."""
