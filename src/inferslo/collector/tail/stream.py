"""One log's content being read, whichever file holds it at the moment."""

from dataclasses import replace
from os import fsdecode, fsencode
from pathlib import Path

from inferslo.collector.contract import Decoded, Decoder, Delivery, MakeDecoder
from inferslo.collector.tail.checkpoint import Position
from inferslo.collector.tail.files import LogFile
from inferslo.collector.tail.fingerprint import WINDOW, Fingerprint
from inferslo.collector.tail.listing import LastSeen
from inferslo.config.sources import Source

_HEAD_MARKS = 6


class RewrittenError(Exception):
    """The file no longer holds what was read from it."""


class Stream:
    def __init__(self, position: Position, now: float) -> None:
        self.position = position
        self.file: LogFile | None = None
        self.copy: LogFile | None = None
        """While no file holds all that was read: one that holds the beginning."""
        self.changed_at = now
        """When it was last written, moved or lost."""
        self.remnant = False
        """The replaced file of a log that was rewritten. It is read for late writes, and never stored."""
        self.began_at = 0
        """The offset at which this process took it up, if no checkpoint had it."""
        self.at_end = False
        """Whether the last poll left nothing unread, so that what comes next has just been written."""
        self.newly_found = False
        """Whether it appeared under a new name in a glob, and has yet to be read to its end."""
        self.signature = 0, 0
        """The file's size and time when it was attached."""
        self.turn = 0
        self.problem: str | None = None
        self.ends_in_brace = False
        self._decoder: Decoder | None = None
        self._hole: int | None = None

    @classmethod
    def starting(cls, file: LogFile, now: float, offset: int = 0) -> "Stream":
        read = Fingerprint.of(file.digest, offset)
        stream = cls(Position(b"", b"", b"", fsencode(file.entry.home), read=read, seen=offset), now)
        stream.began_at = offset
        stream.attach(file, now)
        return stream

    @property
    def offset(self) -> int:
        return self.position.read.length

    @property
    def source(self) -> str:
        return fsdecode(self.position.source)

    @property
    def home(self) -> str:
        return fsdecode(self.position.home)

    @property
    def path(self) -> Path:
        return Path(fsdecode(self.position.folder), fsdecode(self.position.name))

    @property
    def trail(self) -> LastSeen:
        return LastSeen(self.source, fsdecode(self.position.folder), self.home, self.position.inode)

    @property
    def rotated(self) -> bool:
        return not (self.file and self.file.listed) or self.position.name != self.position.home

    @property
    def unread(self) -> int:
        """Bytes left in the file. An archive counts with its size on disk until it is done."""
        if not self.file or self.position.skipped or self.position.exhausted:
            return 0
        if self.file.length is None:
            return self.file.status.st_size
        return max(self.file.length - self.offset, 0)

    @property
    def stranded(self) -> int:
        """Bytes that are known to have been written, and are lost unless a file that holds them is found."""
        return max(self.position.seen - self.offset, 0) + (0 if self._decoder else self.position.held)

    def attach(self, file: LogFile, now: float) -> None:
        position = self.position
        self.file, self.copy, self.changed_at, self._hole = file, None, now, None
        self.signature = file.signature
        position.inode, position.generation = file.status.st_ino, file.generation
        position.truncated, position.drained, position.lost_at = False, False, None
        if position.exhausted != file.signature:
            position.exhausted = None
        position.seen = max(position.seen, file.length or 0)
        self.note_place(file)

    def note_place(self, file: LogFile) -> bool:
        """Record the file's present name, and return whether it changed."""
        position, entry = self.position, file.entry
        place = fsencode(entry.source.path), fsencode(entry.folder), fsencode(entry.name)
        moved = place != (position.source, position.folder, position.name)
        position.source, position.folder, position.name = place
        if entry.live or entry.home != entry.name:
            position.home = fsencode(entry.home)
        return moved

    def is_where_it_was(self, file: LogFile) -> bool:
        """Whether this is the same file under the same name. A closed file's inode can be reused."""
        return file.entry.path == self.path and file.generation == self.position.generation

    def was_in(self, file: LogFile) -> bool:
        position = self.position
        same = (position.inode, position.generation) == (file.status.st_ino, file.generation)
        return same and position.lost_at is None and not (position.truncated or position.drained)

    def detach(self, now: float) -> None:
        self.file, self.problem, self.changed_at = None, None, now

    def verify(self, file: LogFile) -> None:
        """Raise RewrittenError unless the plain file still begins and ends as it did."""
        file.examine().forget_digests()
        if file.generation != self.position.generation:
            raise RewrittenError
        if self.offset:
            moved = self._hole not in (None, file.hole)
            if moved or self.position.read.agreement(file.digest, _HEAD_MARKS) != self.offset:
                raise RewrittenError
            self._hole = file.hole
        self.position.seen = file.length or 0

    def advance(self, file: LogFile, count: int, make_decoder: MakeDecoder) -> Delivery | None:
        """Read up to `count` bytes. If that raises, nothing has changed."""
        position = self.position
        replay = 0 if self._decoder else min(position.held, self.offset)
        # Fetching the last bytes again with the new ones proves that nothing was truncated in between.
        known = min(max(WINDOW, replay), self.offset)
        data = file.read(self.offset - known, known + count)
        if len(data) < known or not position.read.ends(data[:known]):
            raise RewrittenError
        if not self.offset and data.startswith(b"\0"):
            raise RewrittenError
        if not file.compressed:
            self.verify(file)
        if len(data) == known and not replay:
            return None
        self._decoder = self._decoder or make_decoder(file.entry.source, position.state)
        position.read = position.read.extended(data, self.offset - known)
        position.finished = False
        self._hole = None if file.compressed else file.hole
        self.ends_in_brace = data.endswith(b"}")
        return self._deliver(self._decoder, self._decoder.feed(data[known - replay :]))

    @property
    def must_replay(self) -> bool:
        """Whether the decoder was holding bytes at the checkpoint, and has not been given them again."""
        return self.position.held > 0 and not self._decoder

    def finish(self) -> Delivery | None:
        """Take the last line as it stands, without its newline."""
        self.position.finished = True
        if not self._decoder:
            self.position.held = 0
            return None
        waiting = self.position.held
        delivery = self._deliver(self._decoder, self._decoder.finish())
        # There may be hundreds of finished logs, and the snapshot is enough to resume one.
        self._decoder = None
        return delivery if waiting or delivery.decoded != Decoded() else None

    def tick(self, now: float, source: Source, make_decoder: MakeDecoder) -> Delivery | None:
        """Return the requests that have waited too long for further lines."""
        self._decoder = self._decoder or make_decoder(source, self.position.state)
        delivery = self._deliver(self._decoder, self._decoder.tick(now))
        # They end by a timeout, so their time is now and not the file's last write.
        return None if delivery.decoded == Decoded() else replace(delivery, written_at=now)

    def hand_over(self, source: Source, make_decoder: MakeDecoder) -> bytes:
        """Return the decoder state with which the next file of this log starts."""
        decoder = self._decoder or make_decoder(source, self.position.state)
        state = decoder.hand_over()
        self._deliver(decoder, Decoded())
        return state

    def _deliver(self, decoder: Decoder, decoded: Decoded) -> Delivery:
        snapshot = decoder.snapshot()
        self.position.held, self.position.state = snapshot.held, snapshot.state
        self.position.pending = snapshot.pending
        written_at = self.file.status.st_mtime if self.file else None
        return Delivery(self.source, str(self.path), decoded, written_at, unread_bytes=self.unread)
