"""Holding one conversation with an agent on both engines, in each way that an app can read it."""

import asyncio
import copy

from langgraph.checkpoint.memory import InMemorySaver

from tests.agno_port.bridges.langgraph.engines import THREAD, described, history, on_both, places

# One task at a time, so that the order of events is the engine's and not the scheduler's.
IN_ORDER = {**THREAD, "max_concurrency": 1}
MODES = ["updates", "messages", "custom"]


def says(text, **more):
    return {"messages": [{"role": "user", "content": text}], **more}


def converse(build, *turns, config=IN_ORDER):
    """Requires the same results, events, prompts and saved states, and returns each turn's result.

    `build(saver)` returns a new graph followed by its scripted models. A turn is an input,
    and `config` is for the streams.
    """

    def read_with(read):
        def case():
            graph, *models = build(InMemorySaver())
            outputs, states = [], []
            for turn in turns:
                outputs.append(read(graph, copy.deepcopy(turn), config))
                states.append(described(graph.get_state(THREAD, subgraphs=True)))
            assert all(len(model.prompts) == len(model.replies) for model in models), "unused replies"
            prompts = [model.prompts for model in models]
            return {"outputs": outputs, "states": states, "history": history(graph), "prompts": prompts}

        return on_both(case)["outputs"]

    results = read_with(lambda graph, input, config: graph.invoke(input, THREAD))
    read_with(_stream)
    read_with(lambda *arguments: asyncio.run(_astream(*arguments)))
    return results


def _stream(graph, input, config):
    return [_event(*event) for event in graph.stream(input, config, stream_mode=MODES, subgraphs=True)]


async def _astream(graph, input, config):
    return [_event(*event) async for event in graph.astream(input, config, stream_mode=MODES, subgraphs=True)]


def _event(namespace, mode, data):
    if mode == "messages":
        data = (data[0].model_copy(deep=True), places(dict(data[1])))
    return places(namespace), mode, data


def texts(result):
    return [message.content for message in result["messages"]]
