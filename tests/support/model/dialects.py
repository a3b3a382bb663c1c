"""The model APIs that the scripted model speaks."""

import json
import uuid

from tests.support.model.steps import INPUT_TOKENS, OUTPUT_TOKENS, Reply, Say, event_stream, pieces


def named_events(*events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(body, "text/event-stream")


class Dialect:
    """The paths that it answers, and how it words a step."""

    # How many events follow the last of a stream's content.
    closing_events = 2

    def fail(self, step):
        error = {
            "message": step.message,
            "type": step.type or "scripted_error",
            "code": step.type or step.status,
        }
        headers = {} if step.retry_after is None else {"Retry-After": str(step.retry_after)}
        return Reply(json.dumps({"type": "error", "error": error}), status=step.status, headers=headers)

    def cut_off(self, cut, request, path):
        events = self.answer(cut.step, request, path).body.strip().split("\n\n")[: -self.closing_events]
        if cut.error:
            events.append(f"event: error\ndata: {self.fail(cut.error).body}")
        return Reply("".join(f"{event}\n\n" for event in events), "text/event-stream")


class ChatCompletions(Dialect):
    path = r"/chat/completions$"

    def answer(self, step, request, path):
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": request.get("model", "")}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        if isinstance(step, Say):
            message, finish = {"content": step.text}, "stop"
            deltas = [{"content": piece} for piece in pieces(step.text)]
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
            deltas = [{"tool_calls": [{"index": 0, **call}]}]

        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            whole = {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage}
            return Reply(json.dumps(whole))

        def chunk(delta, finish=None, **rest):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return json.dumps({**envelope, "object": "chat.completion.chunk", "choices": [choice], **rest})

        opening, closing = chunk({"role": "assistant"}), chunk({}, finish, usage=usage)
        return event_stream(opening, *map(chunk, deltas), closing, "[DONE]")


class Messages(Dialect):
    path = r"/v1/messages$"
    closing_events = 3

    def answer(self, step, request, path):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        identity = uuid.uuid4().hex
        message = {"id": f"msg_{identity}", "type": "message", "role": "assistant", "model": request["model"]}
        if isinstance(step, Say):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            whole = {**block, "text": step.text}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(step.text)]
        else:
            block = {"type": "tool_use", "id": f"toolu_{identity}", "name": step.name, "input": {}}
            whole, stop = {**block, "input": step.arguments}, "tool_use"
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}]
        if not request.get("stream"):
            return Reply(json.dumps({**message, "content": [whole], "stop_reason": stop, "usage": usage}))
        return named_events(
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        )


class Responses(Dialect):
    path = r"/responses$"

    def answer(self, step, request, path):
        identity = uuid.uuid4().hex
        if isinstance(step, Say):
            opening = {"type": "message", "id": f"msg_{identity}", "role": "assistant", "content": []}
            item = {**opening, "content": [{"type": "output_text", "text": step.text, "annotations": []}]}
            deltas = pieces(step.text)
        else:
            # Codex keeps an MCP server's tools in a namespace, which a step writes as "namespace.tool".
            namespace, _, name = step.name.rpartition(".")
            item = {"type": "function_call", "id": f"fc_{identity}", "call_id": f"call_{identity}"}
            item |= {"name": name, "namespace": namespace or None, "arguments": json.dumps(step.arguments)}
            opening, deltas = item, []
        usage = {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        response = {"id": f"resp_{identity}", "object": "response", "model": request["model"]}
        completed = {**response, "status": "completed", "output": [item], "usage": usage}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        return named_events(
            {"type": "response.created", "response": {**response, "status": "in_progress"}},
            {"type": "response.output_item.added", "output_index": 0, "item": opening},
            *({"type": "response.output_text.delta", "delta": delta, **place} for delta in deltas),
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": completed},
        )


class GenerateContent(Dialect):
    path = r":(streamG|g)enerateContent$"

    def answer(self, step, request, path):
        if isinstance(step, Say):
            part = {"text": step.text}
        else:
            part = {"functionCall": {"name": step.name, "args": step.arguments}}
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        body = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return event_stream(body) if ":stream" in path else Reply(body)
