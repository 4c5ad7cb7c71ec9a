"""Starting later stages of a graph early, to a plan. It loads only when a plan is given.

`stages` reads the plan and checks it against the graph. `main_run` is the plain run, except that it takes a
task's result from a `side_run` where one has it. `reads` notes what an early task looks at, and `values`
copies and compares that. `app_code` finds what nodes can reach outside the state, from their `bytecode`, and
`shared` watches it through the digests of `objects`.
"""

# Packages whose code is not the app's. An observer adds its own.
bystanders = ["agno_port", "langchain", "langgraph", "langsmith"]
