"""What llama-server's slots are doing, as far as its log has told. Numbers only, since it is stored."""

import msgspec

_MOST_TASKS = 4096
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

    def launch(self, slot: int, task: int, *, child: bool) -> None:
        self.count = max(self.count, slot + 1)
        if task in self.ended:
            # Numbers begin again when the server does, and not every build says that it has.
            self.ended.remove(task)
        # A child is one more completion for its parent's request.
        self._add(task, Task(self.idle, not self.may_queue, counted=child))
        self.idle, self.just_launched = False, True

    def release(self, slot: int, task: int) -> Task | None:
        """Return the task, unless its request has been counted."""
        self.count = max(self.count, slot + 1)
        if self.just_launched:
            # Waiting requests fill every free slot at once, so one left free shows that there were none.
            self.may_queue = len(self.running) >= self.count
        self.just_launched = False
        known = self.running.pop(task, None)
        if task in self.ended:
            return None
        self._remember(task)
        return known if known and not known.counted else None

    def time(self, is_prompt: bool, milliseconds: float, tokens: int) -> None:
        if self.printing < 0:
            return
        task = self.running.get(self.printing) or self._add(self.printing, Task())
        if is_prompt:
            task.prompt = milliseconds, tokens
        else:
            task.reply = milliseconds, tokens

    def cancel(self, task: int) -> bool:
        """Say whether this ends a request, as it does for one that never reached a slot."""
        if task not in self.running:
            return self.settle(task)
        self.running[task].cancelled = True
        return False

    def settle(self, task: int) -> bool:
        """End a task's request early, and say whether it has yet to be counted."""
        known = self.running.get(task, Task())
        if known.counted or task in self.ended:
            return False
        known.counted = True
        self._remember(task)
        return True

    def rest(self) -> None:
        self.idle, self.may_queue = True, False

    def restart(self, slot: int) -> int:
        """Forget the last process, and return how many requests it left unfinished."""
        lost = sum(not task.counted and not task.cancelled for task in self.running.values())
        self.count, self.running, self.ended, self.printing = slot + 1, {}, [], -1
        self.rest()
        return lost

    def _add(self, number: int, task: Task) -> Task:
        if len(self.running) >= _MOST_TASKS:
            del self.running[next(iter(self.running))]
        self.running[number] = task
        return task

    def _remember(self, task: int) -> None:
        self.ended.append(task)
        del self.ended[:-_REMEMBERED]
