"""A stand-in for a model server on loopback, whose answers a test chooses by path."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STALL = "stall"
"""As an answer, or a piece of one: say nothing more until the client hangs up."""
CUT = "cut"
"""As an answer, or a piece of one: drop the connection."""


@dataclass
class Received:
    method: str
    path: str
    headers: object
    body: bytes


def event(document, name=None):
    data = document if isinstance(document, str) else json.dumps(document)
    return ((f"event: {name}\n" if name else "") + f"data: {data}\n\n").encode()


def chunk(content=None, finish=None, **delta):
    return event({"choices": [{"delta": {"content": content, **delta}, "finish_reason": finish}]})


def chat_stream(text="OK", tokens=(30, 2)):
    usage = event({"choices": [], "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}})
    return [chunk(role="assistant"), *map(chunk, text), chunk(finish="stop"), usage, event("[DONE]")]


class ModelEndpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.received = []
        self.answers = {"/v1/chat/completions": chat_stream()}
        """A body, or a status and a body. A list is sent in pieces, among which a number is a pause."""
        self.frozen = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append(Received(self.command, self.path, self.headers, body))
        answer = STALL if self.server.frozen else self.server.answers.get(self.path.split("?")[0], (404, b""))
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        self.close_connection = True
        with suppress(OSError):
            if body not in (STALL, CUT):
                self.send_response(status)
                self.send_header("Transfer-Encoding", "chunked")
                self.send_header("Connection", "close")
                self.end_headers()
            self._send(body if isinstance(body, list) else [body])

    def _send(self, pieces):
        for piece in pieces:
            if piece in (STALL, CUT):
                self.rfile.read(int(piece == STALL))
                return
            if isinstance(piece, float):
                threading.Event().wait(piece)
            elif piece:
                data = piece.encode() if isinstance(piece, str) else piece
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def model_endpoint():
    with ModelEndpoint() as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield endpoint
        finally:
            endpoint.shutdown()
