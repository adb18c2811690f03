"""What llama-server's slots are doing, as far as its log has told. It is stored, so it quotes no request."""

from typing import Any

import msgspec

_MAX_TASKS = 4096
_MAX_MODELS = 64
_TAKEN_WITHIN_SECONDS = 0.05
"""An idle server takes a waiting request sooner than this after the last one."""
_LAST_WORD_SECONDS = 1.0
_REMEMBERED = 256


class Task(msgspec.Struct, omit_defaults=True):
    found_idle: bool = False
    found_slot: bool = False
    """Whether a slot was free when it came, so that it waited for one step of the batch at most."""
    cancelled: bool = False
    counted: bool = False
    prompt: tuple[float, int] | None = None
    """Milliseconds and tokens, like `reply`."""
    reply: tuple[float, int] | None = None
    held: int | None = None
    """The tokens in its slot when it was released."""
    ended_at: str | float | None = None
    """The wrapper's time of its release, if it is counted later."""


class Slots(msgspec.Struct):
    count: int = 0
    running: dict[int, Task] = {}
    ended: list[int] = []
    """The latest tasks to end. A failure is followed by a cancel, which is the same request."""
    printing: int = -1
    """The task whose timings come next."""
    idle: bool = False
    may_queue: bool = True
    """Whether requests may be waiting for a slot."""
    just_launched: bool = False
    released: dict[int, Task] = {}
    """A task whose timings or error may yet follow its release, as they do in the builds of 2025."""
    emptied_at: float | None = None
    """The server's uptime when its last running task was released."""
    model: str | None = None

    def arrive(self, uptime: float | None) -> None:
        """A request is given a slot. Newer builds do not say that all were idle, but a pause shows it."""
        if uptime and self.emptied_at and uptime - self.emptied_at > _TAKEN_WITHIN_SECONDS:
            self.rest()
        self.emptied_at = None

    def launch(self, slot: int, task: int, *, child: bool) -> None:
        self.count = max(self.count, slot + 1)
        if task in self.ended:
            # Numbers begin again when the server does, and not every build says that it has.
            self.ended.remove(task)
        # A child is one more completion for its parent's request.
        self._add(task, Task(self.idle, not self.may_queue, counted=child))
        self.idle, self.just_launched = False, True

    def release(self, slot: int, task: int, uptime: float | None, held: int | None, time: Any) -> Task | None:
        """Return the task if its request has ended and has yet to be counted."""
        self.count = max(self.count, slot + 1)
        if self.just_launched:
            # Waiting requests fill every free slot at once, so one left free shows that there were none.
            self.may_queue = len(self.running) >= self.count
        self.just_launched = False
        known = self.running.pop(task, None)
        self.emptied_at = None if self.running else uptime
        self.idle = not (self.running or self.may_queue)
        if task in self.ended:
            return None
        if known and not known.counted:
            known.held = held
            if known.reply is None and not known.cancelled:
                known.ended_at, self.released[task] = time, known
                return None
        self._remember(task)
        return known if known and not known.counted else None

    def close(self, only: int | None = None) -> list[Task]:
        """Return the released tasks, of which no more will be said."""
        numbers = [number for number in self.released if only in (None, number)]
        for number in numbers:
            self._remember(number)
        return list(map(self.released.pop, numbers))

    def time(self, is_prompt: bool, milliseconds: float, tokens: int) -> None:
        if self.printing < 0:
            return
        task = self.running.get(self.printing) or self.released.get(self.printing)
        if task is None and self.printing in self.ended:
            return
        task = task or self._add(self.printing, Task())
        if is_prompt:
            task.prompt = milliseconds, tokens
        else:
            task.reply = milliseconds, tokens

    def cancel(self, task: int) -> bool:
        """Say whether this ends a request, as it does for one that never reached a slot."""
        if task not in self.running:
            return task not in self.released and self.settle(task)
        self.running[task].cancelled = True
        return False

    def settle(self, task: int) -> bool:
        """End a task's request early, and say whether it has yet to be counted."""
        known = self.released.pop(task, None) or self.running.get(task, Task())
        if known.counted or task in self.ended:
            return False
        known.counted = True
        self._remember(task)
        return True

    def rest(self) -> None:
        self.idle, self.may_queue = True, False

    def restart(self, count: int) -> int:
        """Forget the last process, and return how many requests it left unfinished."""
        lost = sum(not task.counted and not task.cancelled for task in self.running.values())
        self.count, self.running, self.ended, self.printing = count, {}, [], -1
        self.rest()
        return lost

    def _add(self, number: int, task: Task) -> Task:
        if len(self.running) >= _MAX_TASKS:
            del self.running[next(iter(self.running))]
        self.running[number] = task
        return task

    def _remember(self, task: int) -> None:
        self.ended.append(task)
        del self.ended[:-_REMEMBERED]


class Servers(Slots):
    """A server, and in router mode the process of each of its models."""

    children: dict[int, Slots] = {}
    standalone: bool = False
    """Whether its lines have had a time, a level or a port."""
    waiting_since: float | None = None

    def on(self, port: str | None) -> Slots:
        if port is None:
            return self
        if int(port) not in self.children and len(self.children) >= _MAX_MODELS:
            del self.children[next(iter(self.children))]
        return self.children.setdefault(int(port), Slots())

    def all(self) -> list[Slots]:
        return [self, *self.children.values()]

    def has_waited(self, now: float) -> bool:
        """Say whether the lines that follow a release at once would have come by now."""
        since = self.waiting_since = min(now, self.waiting_since or now)
        return now - since >= _LAST_WORD_SECONDS
