"""`to_agno`: a graph as a Workflow of the real Agno. This is the engine's only code that imports Agno.

Agno's steps cannot express a graph's cycles, joins and Sends, so the graph is not translated. The engine
still schedules it, and Agno executes what is due:

- `workflow`: the Workflow has one step, a `GraphLoop`.
- `steps`: each round of that Loop is one step of the graph. Its Router picks an Agno Step for each task that
  is due, in a Parallel if there are several. The Loop's end condition commits the step and finds the next.
- `driver`: the engine's side of that, and the one module here that knows the runtime's insides.
- `tokens`: in a streamed run, a Step also yields what its node's models say.
- `graph_call`: each time Agno enters the Loop, the graph gets an input or resume values, and runs to its end
  or its next pause. An Agno session is the graph's thread.
- `pauses`: an interrupt pauses the Agno run with a requirement, whose answer becomes `Command(resume=...)`.
- `sessions`: unless the graph has a lasting saver, its newest checkpoint is kept in Agno's session.
- `values`: Agno stores only JSON, so results are stored in an exact form beside the one that people read.
"""

try:
    import agno.workflow  # noqa: F401
except ImportError as error:
    raise ImportError("to_agno needs Agno: pip install 'agno-port[agno]'") from error
