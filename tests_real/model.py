"""A scripted model on loopback that speaks four providers' HTTP APIs and keeps its requests."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

# Words to say, a tool with its arguments, or the HTTP status of an error. A function is what
# happens while the model thinks of the step after it.
Step = str | tuple[str, object] | int | Callable[[], object]

_ids = count()


class Model(ThreadingHTTPServer):
    """Takes the next of its `steps` for each request that `is_turn`.

    By default those offer tools. The others ask for titles and the like.
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps: list[Step] = []
        self.requests: list[str] = []
        self.side_requests: list[dict] = []
        self.side_answer = "A side answer."
        self.is_turn: Callable[[dict], object] = _offers_tools
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def step_for(self, request: dict) -> Step:
        if not self.is_turn(request):
            self.side_requests.append(request)
            return self.side_answer
        self.requests.append(json.dumps(request, ensure_ascii=False))
        while self.steps and callable(self.steps[0]):
            self.steps.pop(0)()
        if self.steps and isinstance(self.steps[0], int):
            return self.steps[0]  # Retries fail too.
        return self.steps.pop(0) if self.steps else "The script has ended."


def _offers_tools(request: dict) -> object:
    return request.get("tools") or '"additional_tools"' in json.dumps(request)


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path != "/v1/models":
            return self.send_error(404)
        models = {"object": "list", "data": [{"id": "m", "object": "model"}]}
        return self._reply(200, "application/json", json.dumps(models))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        path = self.path.partition("?")[0]
        speak = next((speak for end, speak in _APIS.items() if path.endswith(end)), None)
        if speak is None:
            return self.send_error(404)
        request = json.loads(body)
        step = self.server.step_for(request)
        if isinstance(step, int):
            error = {"type": "invalid_request_error", "code": step, "message": "Scripted refusal"}
            return self._reply(step, "application/json", json.dumps({"error": error}))
        if speak is _chat and not request.get("stream"):
            return self._reply(200, "application/json", json.dumps(_whole_chat(step)))
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in speak(step, f"call_{next(_ids)}")
        )
        return self._reply(200, "text/event-stream", stream)

    def _reply(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


def _anthropic(step: Step, id: str) -> list[dict]:
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": id, "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m_{id}", "model": "m", "role": "assistant", "content": [], "usage": usage}
    reason = "end_turn" if isinstance(step, str) else "tool_use"
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(step: Step, id: str) -> list[dict]:
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "custom_tool_call", "call_id": id, "name": step[0], "input": step[1]}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id}},
    ]


def _chat(step: Step, id: str) -> list[dict]:
    if isinstance(step, str):
        delta, reason = {"content": step}, "stop"
    else:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": id, "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    return [{"id": id, "object": "chat.completion.chunk", "model": "m", "choices": [choice]}]


def _whole_chat(step: Step) -> dict:
    (chunk,) = _chat(step, f"call_{next(_ids)}")
    (choice,) = chunk["choices"]
    choice["message"] = choice.pop("delta")
    return {**chunk, "object": "chat.completion"}


def _gemini(step: Step, id: str) -> list[dict]:
    if isinstance(step, str):
        part = {"text": step}
    else:
        part = {"functionCall": {"name": step[0], "args": step[1]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 5}}]


_APIS = {
    "/messages": _anthropic,
    "/responses": _responses,
    "/chat/completions": _chat,
    ":streamGenerateContent": _gemini,
}
