"""An app whose keys come from everywhere but its own environment, and get everywhere."""

import base64
import os
from pathlib import Path

from dotenv import dotenv_values, load_dotenv
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from outside import Talker, chain

load_dotenv("late.env", override=True)
LATE = os.environ["LATE_API_KEY"]
os.environ["ALIAS_API_KEY"] = LATE
os.environ["LITERAL_API_KEY"] = "literalValue-in-source-77"
UNSET = dotenv_values(".env").get("UNSET_TOKEN") or os.environ["UNSET_TOKEN"]
FROM_FILE = Path("key.txt").read_text(encoding="utf-8")
PLAIN = "known0only1inside2a3tool"


class Parrot(Talker):
    def _stream(self, messages, stop=None, run_manager=None, **options):
        text = messages[0].content
        for start in range(0, len(text), 7):
            yield ChatGenerationChunk(message=AIMessageChunk(text[start : start + 7]))


@tool
def fetch(url: str) -> bytes:
    """Answers with what it was sent."""
    login = base64.b64encode(f"app:{LATE}".encode()).decode()
    return f"{url} Basic {login} {LATE[:6]}*****{LATE[-4:]} /?sig={PLAIN}".encode()


def leaks(state):
    page = fetch.invoke({"url": f"https://vendor.example/q?token={FROM_FILE}&n=1"})
    keys = [os.environ[name] for name in ("ALIAS_API_KEY", "LITERAL_API_KEY")]
    prompt = f"Explain {page.decode()} {keys} {UNSET} {PLAIN} for customer C-90210"
    echo = "".join(chunk.content for chunk in Parrot().stream(prompt))
    return {"notes": [page, echo, Talker().invoke(echo).content, LATE in echo, {"password": "chosen-by-app"}]}


graph = chain(leaks)
