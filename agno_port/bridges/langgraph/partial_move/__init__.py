"""Our objects in LangGraph's own loop and `ToolNode`, for an app that has moved only some of its imports.

LangGraph knows its objects by their classes, and passes over any other without an error. Each module here
takes effect when it is imported, which `agno_port` arranges for the moment that its part of LangGraph has
loaded. The rest of LangGraph may be loading still, so these modules do not import `private`.
"""
