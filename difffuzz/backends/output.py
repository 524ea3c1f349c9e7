"""What a worker prints. Only the end is kept, and in memory, as a kernel may print gigabytes."""

import os
import select
import threading

KEPT = 2**16  # Bytes.
MOST_WAITING = 2**20  # Bytes that a pipe can hold.


class OutputTail:
    """Reads a pipe until its last writer has closed it. `writer` is the descriptor to hand on, and then to close."""

    def __init__(self) -> None:
        reader, self.writer = os.pipe()
        os.set_blocking(reader, False)
        self._pipe, self._tail, self._lock = os.fdopen(reader, "rb", buffering=0), b"", threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def take(self) -> str:
        """Return the end of what has been written since the last call."""
        with self._lock:
            self._read()
            tail, self._tail = self._tail, b""
        return tail.decode(errors="replace")

    def _follow(self) -> None:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while not self._pipe.closed:
            poll.poll()
            with self._lock:
                if self._read() == b"":
                    self._pipe.close()

    def _read(self) -> bytes | None:
        """Add what waits in the pipe to the tail, and return it: None if nothing waits, and b"" at the end."""
        chunk = b"" if self._pipe.closed else self._pipe.read(MOST_WAITING)
        self._tail = (self._tail + (chunk or b""))[-KEPT:]
        return chunk
