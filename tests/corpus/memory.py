"""Apps whose tools and captured functions leave something in memory."""

from tests.corpus.app import App, Edit

cart = App(
    '''
    import httpx
    from langchain_core.tools import StructuredTool
    class Cart:
        def __init__(self):
            self.items = []
        def add(self, item: str) -> str:
            """Add."""
            self.items.append((item, httpx.get(URL + "/quote", params={"q": item}).json()["name"]))
            return "added"
    def work(state):
        cart = Cart()
        StructuredTool.from_function(cart.add).invoke(state["q"])
        return {"out": cart.items}
    ''',
    wrong={"loses_the_item": Edit("append((item, ", "append((None, ", "writes.out[0]")},
)

emptied_afterwards = App(
    '''
    sources = []
    @tool
    async def cite(url: str) -> str:
        """Cite."""
        sources.append(url)
        raise ValueError("offline")
    async def work(state):
        try:
            await cite.ainvoke(state["q"])
        except ValueError:
            return {"out": sources.pop()}
    ''',
)

edited_argument = App(
    """
    def fill(rows):
        rows.append("row")
    def work(state):
        fill(rows := [])
        return {"out": rows}
    """,
    options=("--capture", "app.py:fill"),
)

inside_a_library = App(
    '''
    from langchain_core.stores import InMemoryStore
    notes = InMemoryStore()
    @tool
    def note(text: str) -> str:
        """Note."""
        notes.mset([("last", text)])
        return "noted"
    def work(state):
        note.invoke(state["q"])
        return {"out": notes.mget(["last"])}
    ''',
)
