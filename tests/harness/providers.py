"""One scripted model in the wire formats of Anthropic, Gemini and OpenAI, for the site in `web.py`.

It calls the first tool that it is offered, once, with the city Oslo. It fills in a schema likewise.
"""

import json

ARGUMENTS = {"city": "Oslo"}
WORDS = ["It is ", "cold."]


class Providers:
    def asked(self, *signs_of_a_schema):
        """The request, whether to call a tool, and the pieces of the text."""
        request, text = json.loads(self.body), self.body.decode()
        has_result = any(sign in text for sign in ("tool_result", "functionResponse", "tool_call_id"))
        has_schema = any(sign in text for sign in signs_of_a_schema)
        return (
            request,
            "tools" in request and not has_result,
            [json.dumps(ARGUMENTS)] if has_schema else WORDS,
        )

    def send_events(self, events):
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        text = "".join(
            f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True)
        )
        self.answer(text.encode(), Content_Type="text/event-stream")

    def at_messages(self):
        request, calls_a_tool, words = self.asked("json_schema")
        blocks = [{"type": "text", "text": "".join(words)}]
        if calls_a_tool:
            call = {
                "type": "tool_use",
                "id": "toolu_1",
                "name": request["tools"][0]["name"],
                "input": ARGUMENTS,
            }
            blocks = [call] if "tool_choice" in request else [{"type": "text", "text": "Let me see."}, call]
        if "thinking" in request:
            blocks.insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"})
        usage = {"input_tokens": 9, "output_tokens": 9000 if b"at length" in self.body else 5}
        end = {"stop_reason": "tool_use" if calls_a_tool else "end_turn"}
        message = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "usage": usage,
        }
        if not request.get("stream"):
            return self.answer(json.dumps(message | end | {"content": blocks}).encode())
        events = [{"type": "message_start", "message": message | {"content": []}}]
        for index, block in enumerate(blocks):
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty, delta = (
                    {"input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)},
                )
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | empty},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        ending = [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
        return self.send_events(events + ending)

    def gemini_answers(self, *, is_whole):
        request, calls_a_tool, words = self.asked("responseJsonSchema")
        parts = [{"text": word} for word in (["".join(words)] if is_whole else words)]
        if calls_a_tool:
            name = request["tools"][0]["functionDeclarations"][0]["name"]
            parts = [{"functionCall": {"name": name, "args": ARGUMENTS}, "thoughtSignature": "c2ln"}]
        answers = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        answers[-1]["candidates"][0]["finishReason"] = "STOP"
        answers[-1]["usageMetadata"] = {
            "promptTokenCount": 9,
            "candidatesTokenCount": 5,
            "totalTokenCount": 14,
        }
        return answers

    def at_generateContent(self):
        self.answer(json.dumps(self.gemini_answers(is_whole=True)[0]).encode())

    def at_streamGenerateContent(self):
        self.send_events(self.gemini_answers(is_whole=False))

    def at_completions(self):
        request, calls_a_tool, words = self.asked("json_schema")
        message = {"role": "assistant", "content": "".join(words)}
        if calls_a_tool:
            function = {"name": request["tools"][0]["function"]["name"], "arguments": json.dumps(ARGUMENTS)}
            message |= {
                "content": None,
                "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
            }
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        about = {"id": "c1", "object": "chat.completion", "created": 1, "model": request["model"]}
        self.answer(json.dumps(about | {"choices": [choice]}).encode())
