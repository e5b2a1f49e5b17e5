"""Writes each record completely or not at all, so that a file stays valid when the disk fills."""

import os
import stat
import sys
from pathlib import Path


class RecordWriter:
    def __init__(self, path: Path) -> None:
        """The path `-` is standard output."""
        if str(path) == "-":
            self._descriptor = os.dup(sys.stdout.fileno())
        else:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        self.is_regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._has_failed = False

    def write(self, data: bytes) -> int:
        """After one failure nothing more is written, since it would follow a gap."""
        written_count = 0
        try:
            while written_count < len(data) and not self._has_failed:
                written_count += os.write(self._descriptor, data[written_count:])
        except OSError:
            self._has_failed = True
            if self.is_regular:
                os.ftruncate(
                    self._descriptor, os.lseek(self._descriptor, -written_count, os.SEEK_CUR)
                )
            raise
        return len(data)

    def overwrite(self, data: bytes, offset: int = 0) -> None:
        os.pwrite(self._descriptor, data, offset)

    def close(self) -> None:
        os.close(self._descriptor)
