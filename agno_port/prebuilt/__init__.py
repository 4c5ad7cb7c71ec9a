"""LangGraph's prebuilts, `ToolNode` and `create_react_agent`. Apps import them from `agno_port`.

Only `tool_node` and `tool_errors` load without langchain-core.
"""
