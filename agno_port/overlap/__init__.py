"""Starting later stages of a graph early, to a plan. It loads only when a plan is given.

`stages` reads the plan and checks it against the graph. `main_run` is the plain run, except that it takes a
task's result from a `side_run` where one has it. `reads` notes what an early task looks at, and `values`
copies and compares that. `identity` finds code that could tell such a copy from the original.

`app_code` finds what nodes can `reach` outside the state, from their `bytecode` and by `lookup`. `objects`
tells the app's from a library's. `shared` watches what two stages reach, through `digests`.
"""

# Packages whose code is not the app's. An observer adds its own.
bystanders = ["agno_port", "langchain", "langgraph", "langsmith"]
