"""A log that is passed on open, since it may have lost its name before the next follower could open it."""

import os

from msgspec import Struct

from inferslo.collector.tail.checkpoint import Position
from inferslo.collector.tail.files import Descriptors, LogFile
from inferslo.collector.tail.listing import Entry, Role
from inferslo.collector.tail.stream import Stream
from inferslo.config.sources import Source


class OpenLog(Struct, frozen=True):
    """Whoever is given one closes its descriptor."""

    descriptor: int
    position: Position
    role: Role
    live: bool
    compressed: bool
    remnant: bool
    began_at: int

    @classmethod
    def of(cls, stream: Stream, file: LogFile) -> "OpenLog":
        kind = file.entry.role, file.entry.live, file.compressed
        return cls(file.duplicate(), stream.position, *kind, stream.remnant, stream.began_at)

    def stream(self) -> Stream:
        stream = Stream(self.position, 0.0)
        stream.remnant, stream.began_at = self.remnant, self.began_at
        return stream

    def file(self, source: Source, descriptors: Descriptors) -> LogFile:
        position, status = self.position, os.fstat(self.descriptor)
        folder, name, home = map(os.fsdecode, (position.folder, position.name, position.home))
        file = LogFile(Entry(folder, name, source, self.role, home, self.live, status), descriptors)
        file.listed, file.generation, file.compressed = False, position.generation, self.compressed
        file.use(os.dup(self.descriptor))
        return file
