"""A deep agent. Its file tools write to the state without returning a Command."""

from deepagents import create_deep_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from outside import Talker, ask


class Writer(Talker):
    @property
    def _llm_type(self):
        return "writer"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        arguments = {"file_path": "/notes.md", "content": ask("notes")}
        calls = (
            [] if messages[-1].type == "tool" else [{"name": "write_file", "args": arguments, "id": "call_1"}]
        )
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


graph = create_deep_agent(Writer())
