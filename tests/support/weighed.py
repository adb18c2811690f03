"""Writers and a pusher whose requests carry random token counts, so that a loss cannot cancel a double."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict

import httpx

from tests.collector.tail.harness import COMPRESSORS, text
from tests.support.rotation import Log


class Oracle:
    """What has to be counted, by model: requests, input tokens and output tokens."""

    def __init__(self):
        self.sums = defaultdict(lambda: [0, 0, 0])

    def lines(self, rng, model, count):
        weights = [(rng.randrange(1, 10**5), rng.randrange(2, 10**4)) for _ in range(count)]
        for index, amount in enumerate((count, *map(sum, zip(*weights, strict=True)))):
            self.sums[model][index] += amount
        return [_line(model, *pair) for pair in weights]

    def differences(self, scraped):
        """Return by how much each model's figures are out."""
        found = {}
        for model, wanted in self.sums.items():
            names = ("requests", "input_tokens", "output_tokens")
            counted = [scraped.sum(f"inferslo_{name}_total", model=model) or 0 for name in names]
            if counted != wanted:
                found[model] = [int(a - b) for a, b in zip(counted, wanted, strict=True)]
        return found


def _line(model, input_tokens=1, output_tokens=1):
    return (
        f'{{"ts":{time.time():.6f},"route":"/chat","model":"{model}","latency_ms":500,"status":"ok",'
        f'"input_tokens":{input_tokens},"output_tokens":{output_tokens}}}'
    )


class WeighedLog(Log):
    """A `careless` one also writes lines that no file keeps. Each of those has a model to itself."""

    def __init__(self, path, rng, oracle, *, careless):
        self.oracle, self.careless = oracle, careless
        self.done = Counter()
        self.inodes = set()
        self._action = iter(())
        self._archived = 0
        super().__init__(path, rng)

    def begin(self):
        """No banner. A new file on an old inode is worth noting."""
        inode = self.path.stat().st_ino
        self.done["reused inode"] += self.path.stat().st_size == 0 and inode in self.inodes
        self.inodes.add(inode)

    def fresh(self, count):
        return self.oracle.lines(self.rng, self.path.stem, count)

    def write_at_risk(self):
        if self.careless and self.rng.random() < 0.5:
            self._write_doomed()

    def _write_doomed(self):
        self.at_risk.add(model := f"risk-{len(self.at_risk)}")
        self.writer.write(text([_line(model)]))

    def step(self):
        if next(self._action, "done") == "done":
            action = self.choose()
            self.done[action.__name__] += 1
            self._action = action()

    def finish(self):
        """Complete the action that is under way."""
        for _ in self._action:
            pass

    def append(self, count):
        self.finish()
        self.writer.write(text(self.fresh(count)))

    def lose(self):
        """Destroy the log with an unread line in it. The agent is down, and had read all the rest."""
        self._write_doomed()
        if self.rng.random() < 0.5:
            self.path.unlink()
            self.reopen()
        else:
            self.writer.truncate(0)
        self.done["lose"] += 1

    def expire(self):
        """Delete the archives that the last call made, and make more. The agent has read everything."""
        for old in self.generations[: self._archived]:
            old.unlink()
        self.done["expire"] += self._archived
        del self.generations[: self._archived]
        self._archived = max(len(self.generations) - 2, 0)
        for index in range(-len(self.generations), -2):
            for _ in self.compress(index):
                pass
        assert all(old.suffix in COMPRESSORS for old in self.generations[: self._archived])


class Pusher(threading.Thread):
    """Sends each body until it is acknowledged, and now and then once more."""

    def __init__(self, url, seed, oracle):
        super().__init__(daemon=True)
        self.url, self.rng, self.oracle = url, random.Random(seed), oracle
        self.done = Counter()
        self.faults = []
        self.wanted, self.resting, self.sending = threading.Event(), threading.Event(), threading.Event()
        self.stopping = False

    def run(self):
        with httpx.Client(base_url=self.url, timeout=60) as http:
            for key in itertools.count():
                while not (self.wanted.is_set() or self.stopping):
                    self.resting.set()
                    self.wanted.wait(0.02)
                self.resting.clear()
                if self.stopping:
                    return
                body = text(self.oracle.lines(self.rng, "push", self.rng.choice([1, 5, 200])))
                self.done["stored, but the answer was lost"] += self._send(http, key, body)
                self.done["acknowledged"] += 1
                if self.rng.random() < 0.1 and not self._send(http, key, body):
                    self.faults.append(f"push {key} was taken twice")
                time.sleep(self.rng.random() / 20)

    def _send(self, http, key, body):
        while not self.stopping:
            self.sending.set()
            try:
                reply = http.post("/v1/requests", content=body, headers={"idempotency-key": str(key)})
            except httpx.TransportError as error:
                self.done["cut off"] += not isinstance(error, httpx.ConnectError)
                time.sleep(0.05)
                continue
            if reply.status_code == 200:
                return reply.json()["duplicate"]
            self.faults.append(f"push {key}: {reply.status_code} {reply.text}")
            time.sleep(1)
        return True

    def rest(self):
        self.resting.clear()
        self.wanted.clear()
        assert self.resting.wait(60), self.faults
