"""All that the judge knows of LangGraph, of our engine and of Agno."""
