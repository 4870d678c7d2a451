"""Messages between host 0 and the other hosts. They are MessagePack, so they hold arrays but no code."""

import contextlib
import queue
import socket
import threading
from collections.abc import Mapping
from typing import Any

from flax import serialization

from hvdc_jax.errors import InputError

SILENCE_SECONDS = 60.0  # A host that dies closes its connection. One that is cut off only falls silent.
_PULSE_SECONDS = 2.0
_HEADER = 8

Message = dict[str, Any]


class HostError(ConnectionError):
    """Another host has failed, or is out of reach."""


class Hosts:
    """This host's place among those that run a sweep; by default it is alone. Get one from `join_hosts`."""

    def __init__(self, index: int = 0, count: int = 1, connections: Mapping[int, socket.socket] | None = None) -> None:
        self.index, self.count = index, count
        self._inbox: queue.Queue[Message | HostError] = queue.Queue()
        self._links = [_Link(peer, connection, self._inbox) for peer, connection in (connections or {}).items()]

    def __enter__(self) -> "Hosts":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        for link in self._links:
            link.close(None if error is None else f"Host {self.index} stopped: {cause}")

    def send(self, message: Message) -> None:
        """From host 0 to all the others, or from one of those to host 0."""
        for link in self._links:
            link.send(message)

    def has_message(self) -> bool:
        """Whether `receive` would answer at once."""
        return not self._inbox.empty()

    def receive(self) -> Message:
        """Waits for the next message, and raises `HostError` if a host is lost instead."""
        while True:
            with contextlib.suppress(queue.Empty):  # On Windows, Ctrl-C does not end a wait without a limit.
                message = self._inbox.get(timeout=0.5)
                if isinstance(message, HostError):
                    raise message
                return message


class _Link:
    """One connection. Threads read it and keep it alive, while the main thread is busy with a fit."""

    def __init__(self, peer: int, connection: socket.socket, inbox: "queue.Queue[Message | HostError]") -> None:
        self._connection, self._inbox, self._writing = connection, inbox, threading.Lock()
        self._error = HostError(f"Host {peer} was lost. Start the sweep again, on any hosts, to resume it.")
        self._ended = threading.Event()
        connection.settimeout(SILENCE_SECONDS)
        for work in (self._read, self._pulse):
            threading.Thread(target=work, daemon=True).start()

    def send(self, message: Message) -> None:
        try:
            self._write(serialization.msgpack_serialize(message))
        except OSError:
            self._ended.wait(_PULSE_SECONDS)  # The reader may yet learn the cause.
            raise self._error from None

    def close(self, cause: str | None) -> None:
        with contextlib.suppress(OSError):
            if cause:
                self._write(serialization.msgpack_serialize({"stopped": cause}))
            self._connection.shutdown(socket.SHUT_WR)
        self._ended.wait(SILENCE_SECONDS)  # Closing before the peer has would drop what is still on its way.
        self._connection.close()

    def _write(self, payload: bytes) -> None:
        with self._writing:
            frame = memoryview(len(payload).to_bytes(_HEADER) + payload)
            while frame:  # `sendall` would give the whole of a large model one time limit.
                frame = frame[self._connection.send(frame) :]

    def _pulse(self) -> None:
        with contextlib.suppress(OSError):
            while not self._ended.wait(_PULSE_SECONDS):
                self._write(b"")

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._connection.makefile("rb") as stream:
            while len(header := stream.read(_HEADER)) == _HEADER:
                if size := int.from_bytes(header):
                    message = serialization.msgpack_restore(stream.read(size))  # A cut one raises ValueError.
                    if "stopped" in message:
                        self._error = HostError(message["stopped"])
                    else:
                        self._inbox.put(message)
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self._inbox.put(self._error)
        self._ended.set()
