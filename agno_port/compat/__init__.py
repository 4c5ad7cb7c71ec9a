"""What the engine keeps in common with LangGraph and LangChain. Importing it loads neither."""
