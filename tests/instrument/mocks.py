"""A scripted model server, and replies in each protocol. The replies are written from the SDKs' types."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARKER = "zq-planted-7731"
MESSAGES = [{"role": "user", "content": f"Tell me about {MARKER}"}]
DONE = b"data: [DONE]\n\n"
HANG, BREAK = "hang", "break"
# Loading the system's certificates for each client would take most of these tests' time.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def chat(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return sse({"id": "chatcmpl-1", "model": "gpt-x-0301", "choices": [choice], "usage": None})


USAGE = {"prompt_tokens": 30, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 16}}
ROLE, TOKEN, STOP = chat(role="assistant", content=""), chat(content=MARKER), chat("stop")
CHAT = [ROLE, TOKEN, TOKEN, STOP, sse({"choices": [], "usage": USAGE}), DONE]
COMPLETION = {
    "id": "chatcmpl-1",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": MARKER}, "finish_reason": "stop"}],
    "usage": USAGE,
}

MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-x-0301",
    "content": [],
    "usage": {
        "input_tokens": 10,
        "cache_read_input_tokens": 16,
        "cache_creation_input_tokens": 4,
        "output_tokens": 1,
    },
}
ANTHROPIC = [
    sse({"type": "message_start", "message": MESSAGE}),
    sse({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
    sse({"type": "ping"}),
    sse({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": MARKER}}),
    sse({"type": "content_block_stop", "index": 0}),
    sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}),
    sse({"type": "message_stop"}),
]

RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "error": None,
    "output": [],
    "usage": {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 16}, "output_tokens": 7},
}
RESPONSES = [
    sse({"type": "response.created", "response": {**RESPONSE, "usage": None}}),
    sse({"type": "response.output_item.added", "item": {"type": "message", "content": []}}),
    sse({"type": "response.output_text.delta", "delta": MARKER}),
    sse({"type": "response.completed", "response": RESPONSE, "sequence_number": 3}),
]


@dataclass
class Script:
    url: str = ""
    answers: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    """Each one's path, headers and body."""

    def answer(self, body, code=200, **headers):
        """Queue a JSON object, or a list of chunks among which may be HANG or BREAK. The last one repeats."""
        media_type = "application/json" if isinstance(body, dict) else "text/event-stream"
        chunks = [json.dumps(body).encode()] if isinstance(body, dict) else body
        self.answers.append((code, {"Content-Type": media_type, **headers}, chunks))


@contextmanager
def scripted_server():
    script, over = Script(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            script.requests.append((self.path, dict(self.headers), body))
            code, headers, chunks = script.answers.pop(0) if len(script.answers) > 1 else script.answers[0]
            self.close_connection = True
            if chunks == [HANG]:
                over.wait()
            elif chunks != [BREAK]:
                with suppress(OSError):
                    self._answer(code, headers, chunks)

        def do_GET(self):
            self.do_POST()

        def _answer(self, code, headers, chunks):
            self.send_response(code)
            for name, value in {**headers, "Transfer-Encoding": "chunked", "Connection": "close"}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for chunk in [*chunks, b""]:
                if chunk is HANG:
                    over.wait()
                if isinstance(chunk, str):
                    return
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        script.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield script
        finally:
            over.set()
            server.shutdown()
