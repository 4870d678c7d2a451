"""Running a compiled parser in a process of its own. Those for MAT files and workbooks crash or hang on damage."""

import atexit
import contextlib
import functools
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
_PIPE_BYTES = 2**18  # Past this size, the pool's pipe takes several times as long as a private file does.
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
    guarded = functools.partial(_parse, parse, kind)
    if path.stat().st_size <= _PIPE_BYTES:
        return _run_within_limits(guarded, path, kind)
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder, "reply")
        _run_within_limits(functools.partial(_save, reply, guarded), path, kind)
        with reply.open("rb") as file:
            return pickle.load(file)


def _run_within_limits(parse: Callable[[Path], Contents], path: Path, kind: str) -> Contents:
    with _turn:
        worker, size = psutil.Process(_worker_id()), path.stat().st_size
        most_seconds = sum(worker.cpu_times()[:2]) + SECONDS + SECONDS_PER_BYTE * size
        most_memory = worker.memory_info().rss + MEMORY + MEMORY_PER_BYTE * size
        job = _pool(os.getpid()).submit(parse, path.absolute())
        try:
            while futures.wait([job], _POLL_SECONDS).not_done:
                if sum(worker.cpu_times()[:2]) > most_seconds:
                    raise _damaged(kind, "its parser does not finish")
                if worker.memory_info().rss > most_memory or psutil.virtual_memory().available < _SPARE:
                    raise _damaged(kind, "it needs too much memory")
            return job.result()
        except (futures.BrokenExecutor, psutil.NoSuchProcess):
            raise _damaged(kind, "its parser crashed") from None
        finally:
            if not job.done():  # Past a limit, or the user has had enough.
                _pool.cache_clear()
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()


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
    except futures.BrokenExecutor:  # It crashed on an earlier file, or ended while it was idle.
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


def _parse(parse: Callable[[Path], Contents], kind: str, path: Path) -> Contents:
    with parsing(kind):
        return parse(path)


def _save(reply: Path, parse: Callable[[Path], object], path: Path) -> None:
    with reply.open("wb") as file:
        pickle.dump(parse(path), file, pickle.HIGHEST_PROTOCOL)


def _damaged(kind: str, cause: str) -> InputError:
    return InputError(f"it is not {kind}, or is damaged ({cause}). Export it again.")
