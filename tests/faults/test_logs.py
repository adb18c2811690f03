"""A log that cannot be read: the agent says so, alerts, reads the others, and recovers with exact counts."""

import errno
import os
import shutil

import pytest

from tests.support.traffic import lines

CONFIG = "sources: [volume/a.log, b.log]"


class Scene:
    def __init__(self, stepped, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.log = folder / "volume" / "a.log"
        self.log.parent.mkdir()
        self.agent = stepped(CONFIG)
        self.written = {"a": 0, "b": 0}
        self.target = self.log
        """Where the writer's lines go meanwhile."""

    def serve(self, minutes, **fields):
        for _ in range(minutes * 3):
            for model, path, more in (("a", self.target, {}), ("b", self.folder / "b.log", fields)):
                with path.open("a") as file:
                    file.write(lines(20, self.agent.now, 20, model=model, **more))
                self.written[model] += 20
            self.agent.step(20)

    def counted(self):
        scraped = self.agent.metrics()
        return {model: scraped.sum("inferslo_requests_total", model=model) for model in self.written}

    def refuse(self, call, number, applies):
        """Root may read anything, and no disk here fails, so the system call is made to."""
        real = getattr(os, call)

        def refusing(subject, *more, **options):
            if applies(subject):
                raise OSError(number, os.strerror(number))
            return real(subject, *more, **options)

        self.monkeypatch.setattr(os, call, refusing)

    def forbidden(self):
        self.log.rename(self.log.with_suffix(".log.1"))
        self.log.touch()
        self.refuse("open", errno.EACCES, lambda path: str(path) == str(self.log))
        yield "Permission denied"
        self.monkeypatch.undo()

    def failing_disk(self):
        inode = self.log.stat().st_ino
        self.refuse("pread", errno.EIO, lambda fd: os.fstat(fd).st_ino == inode)
        yield "Input/output error"
        self.monkeypatch.undo()

    def directory(self):
        self.target = self.log.rename(self.folder / "elsewhere")
        self.log.mkdir()
        yield "is a directory"
        self.log.rmdir()
        self.target = self.target.rename(self.log)

    def unmounted(self):
        away = self.log.parent.rename(self.folder / "away")
        self.target = away / self.log.name
        self.log.parent.mkdir()
        yield "has gone"
        self.log.parent.rmdir()
        away.rename(self.log.parent)
        self.target = self.log

    def remounted(self):
        """The old descriptor goes stale, and the same lines come back in another file."""
        away = self.log.parent.rename(self.folder / "away")
        self.target = away / self.log.name
        inode = self.target.stat().st_ino
        self.refuse("pread", errno.ESTALE, lambda fd: os.fstat(fd).st_ino == inode)
        yield "has gone"
        shutil.copytree(away, self.log.parent)
        self.target = self.log

    def copied_back(self):
        away = self.log.parent.rename(self.folder / "away")
        self.target = away / self.log.name
        yield "has gone"
        shutil.copytree(away, self.log.parent)
        self.target = self.log


@pytest.fixture
def scene(stepped, tmp_path):
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield Scene(stepped, tmp_path, monkeypatch)


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(
    "fault", ["forbidden", "failing_disk", "directory", "unmounted", "remounted", "copied_back"]
)
def test_it_says_so_reads_the_others_and_recovers_exactly(scene, caplog, fault, restarted):
    agent = scene.agent
    scene.serve(1)
    course = getattr(scene, fault)()
    cause = next(course)
    scene.serve(2)
    (alert,) = agent.alerts()
    assert (alert["kind"], alert["severity"]) == ("source_unreadable", "ticket")
    assert cause in alert["summary"]
    assert str(scene.log) in alert["summary"]
    assert [record.levelname for record in caplog.records if cause in record.message] == ["ERROR", "WARNING"]
    assert agent.metrics().sum("inferslo_source_up", source=str(scene.log)) == 0

    if restarted:
        agent.restart()
    scene.serve(1, status=500)
    assert [one["started_at"] for one in agent.alerts(kind="source_unreadable")] == [alert["started_at"]]
    assert agent.alerts(kind="burn", severity="page")
    assert scene.counted()["b"] == scene.written["b"]

    next(course, None)
    scene.serve(1)
    assert scene.counted() == scene.written
    assert agent.alerts(kind="source_unreadable") == []
    assert not agent.metrics().sum("inferslo_source_gaps_total")


def test_a_moments_trouble_during_rotation_alerts_no_one(scene):
    scene.serve(1)
    course = scene.forbidden()
    next(course)
    for _ in range(5):
        scene.agent.step()
    next(course, None)
    scene.serve(2)
    assert scene.agent.engine.alerts_since(0) == []


def test_a_log_that_has_never_existed_is_only_waited_for(scene):
    for _ in range(3):
        scene.agent.step(60)
    assert scene.agent.alerts() == []


def test_a_log_that_comes_back_without_its_lines_is_a_gap(scene):
    scene.serve(1)
    scene.agent.close()
    scene.log.unlink()
    scene.agent.restart()
    scene.agent.step(10)
    scene.serve(1)
    assert scene.agent.metrics().sum("inferslo_source_gaps_total") == 1
