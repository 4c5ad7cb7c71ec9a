"""`to_agno`: a graph as a Workflow of the real Agno. The only code that imports Agno."""

try:
    import agno.workflow  # noqa: F401
except ImportError as error:
    raise ImportError("to_agno needs Agno: pip install 'agno-port[agno]'") from error
