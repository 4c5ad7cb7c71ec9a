from tests.engine.arms import gives, raises


@gives(["a", "a", "inner"])
def test_a_subgraph_returns_its_whole_state_as_the_update(arm):
    return arm.log(arm.graph("> a child", child=arm.compile(arm.graph("> inner"))))


@raises("InvalidUpdateError")
def test_parallel_subgraphs_conflict_on_a_key_they_only_read(arm):
    child = arm.compile(arm.graph("> inner"))
    return arm.invoke(arm.graph("> a, > b", a=child, b=child), {"x": 1})


@gives([(["outer", "inner"], "me"), (["outer", "1", "inner"], "me")])
def test_graphs_called_in_a_node_inherit_its_config_under_their_own_namespace(arm):
    def inner(state, config):
        parts = config["configurable"]["checkpoint_ns"].split("|")
        return {"log": [([part.partition(":")[0] for part in parts], config["configurable"]["user"])]}

    child = arm.compile(arm.graph("> inner", inner=inner))
    parent = arm.graph(
        "> outer", outer=lambda state: {"log": child.invoke({})["log"] + child.invoke({})["log"]}
    )
    return arm.log(parent, {"configurable": {"user": "me"}})
