"""Running a compiled parser in a process of its own. Those for MAT files and workbooks crash or hang on damage."""

import atexit
import contextlib
import functools
import io
import multiprocessing
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path
from typing import TypeVar

import psutil

from hvdc_jax.errors import InputError

# What a parser may use, for any file and for each of its bytes. Compression gains at most about 1000 times.
SECONDS, SECONDS_PER_BYTE = 10.0, 20 / 2**20  # Of processor time, which a busy machine does not stretch.
MEMORY, MEMORY_PER_BYTE = 2**30, 1100
_SPARE = 2**27  # Bytes of the machine's memory that it must leave free.
_PIPE_BYTES = 2**18
_POLL_SECONDS, _ORPHAN_SECONDS = 0.02, 0.25
_turn = threading.Lock()

Contents = TypeVar("Contents")


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Around a library's parser, which meets a damaged file with any kind of exception."""
    try:
        yield
    except (InputError, ImportError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust extension is not an Exception.
        raise _damaged(kind, " ".join(str(error).split())[:200] or type(error).__name__) from None


def parse_apart(parse: Callable[[Path], Contents], path: Path, kind: str) -> Contents:
    """`parse(path)`, from a worker that is stopped if it passes its limits. `kind` names what the file should be."""
    size = path.stat().st_size
    # The pool's pipe takes several times as long over large arrays as a private file does.
    with _turn, tempfile.TemporaryDirectory() if size > _PIPE_BYTES else contextlib.nullcontext() as folder:
        worker, reply = psutil.Process(_worker_id()), None if folder is None else Path(folder, "reply")
        used = sum(worker.cpu_times()[:2]), worker.memory_info().rss
        limits = used[0] + SECONDS + SECONDS_PER_BYTE * size, used[1] + MEMORY + MEMORY_PER_BYTE * size
        result = _pool(os.getpid()).submit(_parse, parse, path.absolute(), kind, reply)
        try:
            _watch(worker, result, *limits, kind)
        finally:
            if not result.done():  # Past a limit, or the user has had enough.
                _pool.cache_clear()
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()
        if isinstance(result.exception(), futures.BrokenExecutor):
            _pool.cache_clear()
            raise _damaged(kind, "its parser crashed")
        pickled = result.result()
        with reply.open("rb") if reply else io.BytesIO(pickled) as file:
            return pickle.load(file)


def _watch(
    worker: psutil.Process, result: futures.Future[bytes], most_seconds: float, most_memory: int, kind: str
) -> None:
    """Returns when the result is there, and raises when the worker passes a limit."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while futures.wait([result], _POLL_SECONDS).not_done:
            if sum(worker.cpu_times()[:2]) > most_seconds:
                raise _damaged(kind, "its parser does not finish")
            if worker.memory_info().rss > most_memory or psutil.virtual_memory().available < _SPARE:
                raise _damaged(kind, "it needs too much memory")
    futures.wait([result])  # The pool reports a worker that has ended.


@functools.cache
def _pool(parent_id: int) -> futures.Executor:
    """One worker serves all files, as loading a parser can take a second. A forked parent gets its own."""
    import loky  # Unlike `multiprocessing`, it does not run the user's script again in the worker.

    # A process that `multiprocessing` started waits for its children when it ends, so there the worker leaves.
    idle_seconds = 1 if multiprocessing.parent_process() else None
    pool = loky.ProcessPoolExecutor(1, timeout=idle_seconds, initializer=_prepare_worker, initargs=(parent_id,))
    atexit.register(_pool.cache_clear)
    return pool


def _worker_id() -> int:
    """Starts the worker if there is none, also from within a user's `multiprocessing.Pool`, which forbids that."""
    process = multiprocessing.current_process()
    was_daemon, process.daemon = process.daemon, False
    try:
        return _pool(os.getpid()).submit(os.getpid).result()
    except futures.BrokenExecutor:  # It ended while it was idle, so no file is to blame.
        _pool.cache_clear()
        return _pool(os.getpid()).submit(os.getpid).result()
    finally:
        process.daemon = was_daemon


def _prepare_worker(parent_id: int) -> None:
    """A crash must end in our message and not in a library's, and a killed parent must leave no worker behind."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    def end_with_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            while psutil.Process(parent_id).status() != psutil.STATUS_ZOMBIE:
                time.sleep(_ORPHAN_SECONDS)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _parse(parse: Callable[[Path], object], path: Path, kind: str, reply: Path | None) -> bytes:
    """The pickled result, unless there is a file to write it to."""
    with parsing(kind):
        parsed = parse(path)
    if reply is None:
        return pickle.dumps(parsed, pickle.HIGHEST_PROTOCOL)
    with reply.open("wb") as file:
        pickle.dump(parsed, file, pickle.HIGHEST_PROTOCOL)
    return b""


def _damaged(kind: str, cause: str) -> InputError:
    return InputError(f"it is not {kind}, or is damaged ({cause}). Export it again.")
