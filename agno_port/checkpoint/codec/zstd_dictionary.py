"""The dictionary that zstd starts each record with, since a record is too short to teach it these itself.

It is part of format 1. Changing one byte makes every stored thread unreadable.
"""

_COMMON_TEXT = (
    " the of and to in is that for it with as was on are be this by not or have from at which you an "
    "but can will more their has they would there been about should could these other also based following "
    "because however between through please question answer result analysis report market information "
)
# In the order in which records have them, so that one match covers several.
_WORDS = (
    "model HumanMessage|model SystemMessage|model ToolMessage|tool_call_id|artifact|status|success|"
    "model AIMessage|content|additional_kwargs|refusal|response_metadata|token_usage|completion_tokens|"
    "prompt_tokens|total_tokens|completion_tokens_details|accepted_prediction_tokens|audio_tokens|"
    "reasoning_tokens|rejected_prediction_tokens|prompt_tokens_details|cached_tokens|model_provider|openai|"
    "anthropic|model_name|system_fingerprint|service_tier|finish_reason|stop_reason|logprobs|tool_calls|name|"
    "args|type|tool_call|tool_use|text|invalid_tool_calls|usage_metadata|input_tokens|output_tokens|"
    "input_token_details|cache_read|output_token_details|reasoning|messages|role|user|assistant|$unset|tuple|"
    "interrupts|answers|error|goto|sends|result|input|__start__|task|order|finished|writes|"
    "id|parent|at|writer|metadata|source|loop|step|parents|schedule|triggered|last_nodes|changed|"
    "newest_triggers|has_run|continues|base|values|notes"
)

DICTIONARY = (
    f"{_COMMON_TEXT}chatcmpl- lc_run-- call_ branch:to: +00:00".encode()
    + b"".join(
        bytes([0xA0 + len(word)]) + word.encode() for word in _WORDS.split("|")
    )  # as MessagePack spells them
)
