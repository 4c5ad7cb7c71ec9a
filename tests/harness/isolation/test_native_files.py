import pytest


def test_parquet_is_written_to_the_copy_and_read_from_it(either_way):
    pytest.importorskip("pyarrow")
    body = """
        pandas.DataFrame({"price": [1]}).to_parquet("prices.parquet")
        return [len(pandas.read_parquet("prices.parquet")), len(parquet.read_table("prices.parquet"))]
    """
    assert either_way.recorded(body, "import pandas; from pyarrow import parquet") == [1, 1]
    (either_way.root / "prices.parquet").unlink()

    assert either_way.has_parity()


@pytest.mark.parametrize("module", ["dbm.ndbm", "dbm.gnu"])
def test_a_shelf_in_a_native_format_is_a_copy(either_way, module):
    pytest.importorskip(module, exc_type=ImportError)
    body = f"""
        with shelve.Shelf({module}.open("shelf", "c")) as shelf:
            shelf["runs"] = shelf.get("runs", 0) + 1
            return shelf["runs"]
    """

    assert [either_way.recorded(body, f"import shelve, {module}") for _ in range(2)] == [1, 2]
    assert either_way.has_parity()


def test_a_chroma_database_can_be_queried_but_not_changed(either_way):
    pytest.importorskip("chromadb")
    before = """
        import chromadb
        client = chromadb.PersistentClient("chroma", chromadb.Settings(anonymized_telemetry=False))
        notes = client.get_or_create_collection("notes", embedding_function=None)
    """
    either_way.define("notes.upsert(ids=['a'], embeddings=[[1.0, 2.0]])", before)
    output = either_way.run("record", "app.py:graph", "--out", "s", "--input", '{"notes": []}').output
    assert "change the Chroma database" in output and "--capture app:work" in output

    assert either_way.recorded("return notes.query([[1.0, 2.0]])['ids']", before) == [["a"]]
    assert either_way.has_parity()


def test_a_duckdb_database_is_not_opened_for_writing(either_way):
    pytest.importorskip("duckdb")
    either_way.recorded("duckdb.connect().close()", "import duckdb")
    either_way.define("duckdb.connect('shop.duckdb').close()", "import duckdb")

    code, output = either_way.check()

    assert code == 3 and "without read_only=True" in output
