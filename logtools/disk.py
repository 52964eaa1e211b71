"""The bytes of log files as people have them: compressed, growing, huge or hostile.

Nothing here opens a file for writing, except the nameless one that a `.zst` log is unpacked to.
"""

import os
import tempfile
from typing import IO, Any, NoReturn

from rollcheck.impl.ports import StoreError

BLOCK = 1 << 20
LINE_MAX = 256 << 20
RATIO_MAX = 4000  # Of unpacked to packed bytes, beyond the first RATIO_FREE.
RATIO_FREE = 256 << 20
LINES_FREE = 100_000  # Beyond these, a real line costs more than one packed byte.


class PastLimit(StoreError):
    """The input is beyond what we agree to read."""


class NoLog(StoreError):
    """The file does not start with a header."""


def _refuse_bomb(name: str, packed: int, size: int, lines: int) -> None:
    if size > RATIO_FREE + RATIO_MAX * packed or lines > LINES_FREE + packed:
        yields = f"its first {packed} bytes unpack to {size} bytes in {lines} lines"
        raise PastLimit(f"{name} is refused as a zstd bomb: {yields}")


def unpacked(name: str) -> IO[bytes]:
    import zstandard

    plain = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with open(name, "rb") as packed:
            frame, data, lines = None, b"", 0
            while data := data or packed.read(512):  # Which unpacks to 16 MB at most.
                frame = frame or zstandard.ZstdDecompressor().decompressobj()
                text = frame.decompress(data)
                lines += text.count(b"\n")
                _refuse_bomb(name, packed.tell(), plain.tell() + len(text), lines)
                plain.write(text)
                frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
            if frame:
                raise NoLog(f"{name}: the zstd stream is cut short at byte {packed.tell()}")
        plain.flush()
        return plain
    except BaseException as error:
        plain.close()
        if isinstance(error, zstandard.ZstdError):
            raise NoLog(f"{name}: {error}") from None
        raise


class ReadOnlyDisk:
    """The reference's disk port, by path. A file keeps the size it had when first opened."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[IO[bytes], int]] = {}
        self.measured = ("", 0, 0)  # The last long line that was found to be within the limit.

    def opened(self, name: str) -> tuple[int, int]:
        if name not in self.files:
            if os.path.exists(name) and not os.path.isfile(name):
                raise NoLog(f"{name} is no rollout: it is not a regular file")
            file = unpacked(name) if name.endswith(".zst") else open(name, "rb")  # noqa: SIM115
            self.files[name] = file, os.fstat(file.fileno()).st_size
        file, size = self.files[name]
        return file.fileno(), size

    def close(self) -> None:
        while self.files:
            self.files.popitem()[1][0].close()

    def part(self, name: str, start: int, end: int) -> bytes:
        descriptor, size = self.opened(name)
        return os.pread(descriptor, max(min(end, size) - start, 0), start)

    def measure_line(self, name: str, inside: int) -> None:
        """Refuse an endless line before any reader has gathered it in memory."""
        known, start, end = self.measured
        if known == name and start <= inside < end:
            return
        start = end = inside
        while start and inside - start <= LINE_MAX:
            block = self.part(name, max(start - BLOCK, 0), start)
            start -= len(block) - 1 - block.rfind(b"\n")
            if b"\n" in block or not block:
                break
        while end - start <= LINE_MAX and (block := self.part(name, end, end + BLOCK)):
            end += len(block) if b"\n" not in block else block.find(b"\n")
            if b"\n" in block:
                break
        if end - start > LINE_MAX:
            place = f"at byte {start}" if inside - start <= LINE_MAX else f"around byte {inside}"
            raise PastLimit(f"{name}: the line {place} is longer than {LINE_MAX >> 20} MiB")
        self.measured = name, start, end

    async def size(self, name: str) -> int:
        return self.opened(name)[1]

    async def read(self, name: str, start: int, end: int) -> bytes:
        data = self.part(name, start, end)
        if len(data) >= BLOCK and b"\n" not in data:
            self.measure_line(name, start)
        return data

    async def sync(self, name: str) -> None:
        if not name.endswith(".zst"):
            os.fsync(self.opened(name)[0])

    async def names(self) -> list[str]:
        return list(self.files)

    async def refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise PermissionError("stored logs are only read")

    append = rewrite = rename = lock = refuse
