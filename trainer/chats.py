"""ShareGPT, `messages` and prompt/completion records, all as one kind of chat."""

import json
from typing import Any

from .config import DataConfig
from .records import BadRecord

Chat = list[dict[str, str]]

_ROLES = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
    "tool": "tool",
}


def to_chat(record: object, data: DataConfig) -> Chat:
    if isinstance(record, BadRecord):
        raise record
    if not isinstance(record, dict):
        raise BadRecord(f"expected an object with named fields, found {str(record)[:40]!r}")
    chat = _turns_of(record, data)
    if not any(turn["role"] == "assistant" and turn["content"].strip() for turn in chat):
        raise BadRecord("the assistant says nothing, so there is nothing to learn")
    if data.instruction and (asking := next((turn for turn in chat if turn["role"] == "user"), None)):
        asking["content"] = f"{data.instruction}\n\n{asking['content']}"
    if data.system and chat[0]["role"] != "system":
        chat.insert(0, {"role": "system", "content": data.system})
    return chat


def _turns_of(record: dict[str, Any], data: DataConfig) -> Chat:
    if data.messages_column:
        return _turns(_field(record, data.messages_column))
    if not (data.prompt_column or data.completion_column):
        for name, value in record.items():
            if name.casefold() in ("messages", "conversations") and value:
                return _turns(value)
    prompt = _field(record, data.prompt_column or "prompt")
    completion = _field(record, data.completion_column or "completion")
    return _side(prompt, "user", "the prompt") + _side(completion, "assistant", "the completion")


def _field(record: dict[str, Any], name: str) -> object:
    if name in record:
        return record[name]
    for key, value in record.items():
        if key.casefold() == name.casefold():
            return value
    raise BadRecord(
        f"no field {name!r} among {', '.join(record) or 'none'} "
        "(data.prompt_column, data.completion_column and data.messages_column choose the fields)"
    )


def _side(value: object, role: str, what: str) -> Chat:
    if isinstance(value, list):
        return _turns(value)
    text = _text(value, what)
    if not text.strip():
        raise BadRecord(f"{what} is empty")
    return [{"role": role, "content": text}]


def _turns(value: object) -> Chat:
    if isinstance(value, str):  # a CSV cell
        try:
            value = json.loads(value)
        except json.JSONDecodeError as error:
            raise BadRecord(f"the conversation is text that is not JSON: {error.msg}") from None
    if not isinstance(value, list):
        raise BadRecord("the conversation is not a list of turns")
    chat = []
    for number, turn in enumerate(value, 1):
        if not isinstance(turn, dict):
            raise BadRecord(f"turn {number} is not an object with role and content, or from and value")
        speaker = turn.get("role") or turn.get("from")
        role = _ROLES.get(str(speaker).lower())
        if role is None:
            raise BadRecord(f"turn {number} has the role {speaker!r}; known are {', '.join(_ROLES)}")
        if turn.get("tool_calls"):
            raise BadRecord(f"turn {number} has tool_calls, which are not supported; write the call as its content")
        content = turn.get("value") if turn.get("content") is None else turn["content"]
        chat.append({"role": role, "content": _text(content, f"turn {number}")})
    return chat


def _text(value: object, what: str) -> str:
    if isinstance(value, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in value):
        return "".join(_text(part.get("text"), what) for part in value)
    if isinstance(value, int | float) and value == value:  # a label or a numeric answer, but not NaN
        return json.dumps(value)
    if not isinstance(value, str):
        raise BadRecord(f"{what} is not text but {str(value)[:40]}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadRecord(f"{what} holds half of a surrogate pair, such as a cut-off emoji") from None
    return value
