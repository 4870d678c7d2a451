"""Running a compiled parser in a process of its own. Those for MAT files and workbooks crash or hang on damage."""

import atexit
import contextlib
import dataclasses
import functools
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path
from typing import Any

from hvdc_jax.errors import InputError

_POLL_SECONDS = 0.02
_turn = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Allowance:
    """What a parser may use: seconds of processor time, which a busy machine does not stretch, and bytes."""

    seconds: float
    memory: float

    @classmethod
    def for_file(cls, size: int) -> "Allowance":
        """Far more than a sound file of that many bytes needs. Compression gains at most about 1000 times."""
        return cls(5 + 20 * size / 2**20, 2**30 + 1100 * size)


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Around a library's parser, which meets a damaged file with any kind of exception."""
    try:
        yield
    except (InputError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust extension is not an Exception.
        raise _damaged(kind, " ".join(str(error).split())[:200] or type(error).__name__) from None


def parse_apart(parser: str, path: Path, kind: str, allowance: Allowance | None = None) -> Any:
    """The result of the function "module:name" for a file. Only the other process imports that module."""
    allowance = allowance or Allowance.for_file(path.stat().st_size)
    with _turn, futures.ThreadPoolExecutor(1) as reader:
        if _worker(os.getpid()).poll() is not None:
            _stop_worker()
        worker: Any = _worker(os.getpid())
        try:
            _send((parser, path.absolute(), kind), worker.stdin)
            # On Windows, a virtual environment's Python is a launcher, and the worker has another id.
            reply = pickle.load(worker.stdout)
            if isinstance(reply, int):
                reply = _watch(reply, reader.submit(pickle.load, worker.stdout), kind, allowance)
        except BaseException as error:
            _stop_worker()
            if isinstance(error, EOFError | pickle.UnpicklingError):
                raise _damaged(kind, "its parser crashed") from None
            raise
    if isinstance(reply, Exception):
        raise reply
    return reply


def serve() -> None:
    """The worker: it answers requests until its parent closes the pipe."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    while True:
        parser, path, kind = pickle.load(sys.stdin.buffer)
        try:
            parse = pkgutil.resolve_name(parser)
            _send(os.getpid(), replies)
            with parsing(kind):
                reply = parse(path)
        except (InputError, ImportError) as error:
            reply = error
        _send(reply, replies)
        del reply


def _watch(pid: int, reply: futures.Future, kind: str, allowance: Allowance) -> Any:
    import psutil

    # A process that has ended closes its pipe, and that ends the reply.
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        most_seconds = sum(process.cpu_times()[:2]) + allowance.seconds
        most_memory = process.memory_info().rss + min(allowance.memory, psutil.virtual_memory().available)
        while futures.wait([reply], _POLL_SECONDS).not_done:
            is_late = sum(process.cpu_times()[:2]) > most_seconds
            if is_late or process.memory_info().rss > most_memory:
                process.kill()
                raise _damaged(kind, "its parser does not finish" if is_late else "it needs too much memory")
    return reply.result()


@functools.cache
def _worker(parent: int) -> subprocess.Popen:
    """One serves all files, as loading a parser can take a second. A forked parent gets its own."""
    worker = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    atexit.register(_close, worker)
    return worker


def _stop_worker() -> None:
    _close(_worker(os.getpid()))
    _worker.cache_clear()


def _close(worker: subprocess.Popen) -> None:
    with contextlib.suppress(OSError), worker:
        worker.kill()


def _send(message: Any, pipe: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _damaged(kind: str, cause: str) -> InputError:
    return InputError(f"it is not {kind}, or is damaged ({cause}). Export it again.")
