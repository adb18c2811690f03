"""Stand-ins for Slack, PagerDuty, a webhook and Sentry, on loopback, that enforce the documented limits."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SLACK_TOKEN = "T0/B0/slack-token-7f3a"
ROUTING_KEY = "routingkey7f3a000000000000000000"
SIGNING_SECRET = "whsec_c2lnbmluZy1zZWNyZXQtN2YzYS0wMTIzNDU2Nzg5"
SENTRY_KEY = "sentrykey7f3a"
SECRETS = (SLACK_TOKEN, ROUTING_KEY, SIGNING_SECRET.removeprefix("whsec_"), SENTRY_KEY)


@dataclass
class Call:
    at: float
    path: str
    headers: dict
    body: bytes
    status: int = 0

    def json(self):
        """Return the body, or the event in it if it is an envelope."""
        return json.loads(self.body.splitlines()[-1])


class Service:
    """Accepts anything, unless `outage` or `script` gives another answer."""

    def __init__(self, clock=time.monotonic):
        self.clock, self.calls, self.script, self.outage = clock, [], [], None
        self.answering = threading.Event()
        self.answering.set()
        self.arrived = threading.Event()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call(service.clock(), self.path, headers, body)
                service.arrived.set()
                service.answering.wait()
                answer = service.script.pop(0) if service.script else service.outage or service.judge(call)
                call.status, text, *extra = answer
                service.calls.append(call)
                self.send_response(call.status)
                for name, value in {"content-length": len(text), **(extra[0] if extra else {})}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def judge(self, call):
        return 200, "ok"

    @property
    def accepted(self):
        return [call.json() for call in self.calls if call.status < 300]

    @property
    def statuses(self):
        return [call.status for call in self.calls]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


def texts(block):
    """Return a Slack block's text objects."""
    return [
        *([block["text"]] if "text" in block else []),
        *block.get("fields", []),
        *block.get("elements", []),
    ]


class Slack(Service):
    def judge(self, call):
        if not call.path.startswith(f"/services/{SLACK_TOKEN}"):
            return 403, "invalid_token"
        if any(call.at - before.at < 1 for before in self.calls if before.status == 200):
            return 429, "rate_limited", {"retry-after": "1"}
        message = call.json()
        if not message.get("text") or len(message["text"]) > 40_000:
            return 400, "no_text"
        if len(message["blocks"]) > 50 or not all(map(self._is_valid, message["blocks"])):
            return 400, "invalid_blocks"
        return 200, "ok"

    @staticmethod
    def _is_valid(block):
        most = {"header": 150, "section": 3000, "context": 3000}[block["type"]]
        fields = block.get("fields", [{"text": ""}])
        return (
            all(1 <= len(text["text"].encode("utf-16-le")) // 2 <= most for text in texts(block))
            and 1 <= len(fields) <= 10
            and all(len(field["text"]) <= 2000 for field in fields)
            and (block["type"] != "header" or block["text"]["type"] == "plain_text")
        )


class PagerDuty(Service):
    def __init__(self, clock=time.monotonic):
        super().__init__(clock)
        self.open = {}

    def judge(self, call):
        if sum(call.at - before.at < 60 for before in self.calls) >= 120:
            return 429, "Requests for this service are arriving too quickly."
        event = call.json()
        if event.get("routing_key") != ROUTING_KEY:
            return 400, f"Invalid routing key {event.get('routing_key')}"
        if len(call.body) > 512_000 or not 1 <= len(event["dedup_key"]) <= 255:
            return 400, '{"status":"invalid event"}'
        if event["event_action"] == "resolve":
            self.open.pop(event["dedup_key"], None)
        elif event["event_action"] == "trigger" and self._is_valid(event["payload"]):
            self.open.setdefault(event["dedup_key"], event["payload"])
        else:
            return 400, '{"status":"invalid event"}'
        return 202, '{"status":"success"}'

    @staticmethod
    def _is_valid(payload):
        severe = payload["severity"] in ("critical", "error", "warning", "info")
        return severe and 1 <= len(payload["summary"]) <= 1024 and payload["source"]

    @property
    def actions(self):
        return [event["event_action"] for event in self.accepted]


class Receivers:
    """One of each, with the environment and the entries of `notifiers:` that lead to them."""

    def __init__(self, clock=time.monotonic):
        self.slack, self.pagerduty = Slack(clock), PagerDuty(clock)
        self.webhook, self.sentry = Service(clock), Service(clock)
        self.environment = {
            "SLACK_URL": f"{self.slack.url}/services/{SLACK_TOKEN}",
            "ROUTING_KEY": ROUTING_KEY,
            "SIGNING_SECRET": SIGNING_SECRET,
            "DSN": f"http://{SENTRY_KEY}@{self.sentry.address}/7",
        }
        self._keys = {
            "slack": "url: {env: SLACK_URL}",
            "pagerduty": f"url: '{self.pagerduty.url}/v2/enqueue', routing_key: {{env: ROUTING_KEY}}",
            "webhook": f"url: '{self.webhook.url}/hook', signing_secret: {{env: SIGNING_SECRET}}",
            "sentry": "dsn: {env: DSN}",
        }

    def config(self, *entries):
        """Each entry is a type, which further keys may follow: `slack, name: chat`."""
        lines = [f"  - {{kind: {entry}, {self._keys[entry.partition(',')[0]]}}}\n" for entry in entries]
        start = (
            "service: copilot\nalerting: {no_data: {severity: off}, external_url: 'https://slo.example'}\n"
        )
        return start + ("notifiers:\n" + "".join(lines) if lines else "")

    def close(self):
        for service in (self.slack, self.pagerduty, self.webhook, self.sentry):
            service.close()
