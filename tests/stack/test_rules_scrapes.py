"""Real Prometheus stores scrapes while it evaluates, which promtool never does."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from inferslo.catalogue.objectives import COUNTING_SINCE, JUDGED
from inferslo.exporters import recorded
from inferslo.exporters.promql import select
from inferslo.fleet.rules.counting import step_rules, window_rules
from inferslo.fleet.rules.document import rule_file
from inferslo.fleet.rules.scope import Scope
from tests.support.processes import eventually
from tests.support.prometheus import prometheus

AGENTS, REQUESTS_EACH = 100, 8


@contextmanager
def slow_agents():
    """Each path is an agent that is slow to answer, and has one more request each time until it has all."""
    scrapes, born = Counter(), time.time()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(random.uniform(0.3, 0.6))
            scrapes[self.path] += 1
            labels = {"slo_service": "chat", "objective": "up", "counter_id": self.path}
            body = (
                f"{select(COUNTING_SINCE.name, **labels)} {born}\n"
                f"{select(JUDGED.name, **labels, late='false')} {min(scrapes[self.path], REQUESTS_EACH)}\n"
            )
            self.send_response(200)
            self.send_header("content-type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body.replace(", ", ",").encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = AGENTS

        def handle_error(self, *_):
            """Prometheus hangs up on the scrapes that are under way when it stops."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_scrape_that_lands_during_an_evaluation_is_counted(tmp_path):
    scope, total = Scope("chat"), AGENTS * REQUESTS_EACH
    rules = [*step_rules(scope), *window_rules(scope, "1h", "1h")]
    (tmp_path / "rules.yml").write_text(rule_file([{"name": "counts", "interval": "200ms", "rules": rules}]))
    with slow_agents() as address:
        agents = [
            {"targets": [address], "labels": {"__metrics_path__": f"/{n}", "instance": str(n)}}
            for n in range(AGENTS)
        ]
        jobs = [{"job_name": "inferslo", "static_configs": agents}]
        with prometheus(tmp_path, [], scrape_configs=jobs, rule_files=["rules.yml"]) as server:
            eventually(lambda: server.value(f"sum({JUDGED.name})") == total, "every request to be scraped")
            scraped_at = time.time()
            eventually(lambda: server.value(f"timestamp({recorded.JUDGED}) > {scraped_at}"), "an evaluation")
            assert server.value(recorded.JUDGED) == total
