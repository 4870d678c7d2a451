"""Several hosts on one sweep: `jax.distributed` brings them together, and each then fits its share alone.

JAX's runtime aborts every process when it loses one. Fits need no collectives, so the hosts leave that runtime
once they have met, and their results travel over plain connections to host 0, whose loss is an exception.
"""

import contextlib
import dataclasses
import secrets
import socket
import time
from collections.abc import Iterator

import jax

from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.settings import whole_number
from hvdc_jax.study.links import SILENCE_SECONDS, HostError, Hosts

_CLUSTERS = ("slurm", "gcetpu", "gketpu")
_MEETING_SECONDS = 300
_INVITATION = "hvdc_jax/invitation"


@dataclasses.dataclass(frozen=True)
class _Meeting:
    index: int
    count: int
    server: socket.socket | None  # Host 0's.
    address: tuple[str, int]
    token: bytes


@contextlib.contextmanager
def join_hosts(
    coordinator: str | None = None, count: int | None = None, index: int | None = None, cluster: str | None = None
) -> Iterator[Hosts]:
    """Waits for the other hosts, and yields the `hosts` argument of `sweep`. Enter it before anything runs on JAX.

    Args:
        coordinator: "ADDRESS:PORT" of host 0, which listens on that address only.
        count: The number of hosts.
        index: This host's number, from 0.
        cluster: "slurm", "gcetpu" or "gketpu" lets JAX detect those of the three that are not given.
    """
    if all(value is None for value in (coordinator, count, index, cluster)):
        yield Hosts()
        return
    if cluster is not None and cluster not in _CLUSTERS:
        raise unknown_name("cluster", cluster, _CLUSTERS)
    require(
        cluster or None not in (coordinator, count, index),
        "Give the coordinator, the count of hosts and this host's index (--coordinator, --hosts and --host), or the"
        " cluster to detect them from.",
    )
    count = None if count is None else whole_number("The count of hosts", count, least=1)
    index = None if index is None else whole_number("This host's index", index, least=0)
    require(count is None or (index or 0) < count, f"Hosts are numbered from 0, so {count} hosts have no host {index}.")
    if coordinator is not None:
        _check_coordinator(_parse(coordinator), index)
    meeting = _meet(coordinator, count, index, cluster)
    with Hosts(meeting.index, meeting.count, _connect(meeting)) as hosts:
        yield hosts


def _parse(coordinator: str) -> tuple[str, int]:
    host, _, port = coordinator.rpartition(":")
    require(
        host and port.isdecimal() and 0 < int(port) < 2**16,
        f"The coordinator must be ADDRESS:PORT, as in node0:7000, not {coordinator!r}.",
    )
    return host.strip("[]"), int(port)


def _listen(address: tuple[str, int]) -> socket.socket:
    return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)


def _check_coordinator(address: tuple[str, int], index: int | None) -> None:
    """Finds an address that cannot be bound or reached, on which JAX would crash."""
    deadline = time.monotonic() + _MEETING_SECONDS
    while index is not None:
        try:
            (socket.create_connection(address, SILENCE_SECONDS) if index else _listen(address)).close()
            return
        except OSError as error:
            if not index or isinstance(error, socket.gaierror) or time.monotonic() > deadline:
                verb = "reach host 0 at" if index else "listen on"
                raise HostError(f"Host {index} cannot {verb} {address[0]}:{address[1]}: {error}") from None
            time.sleep(0.2)  # Host 0 may start later.


def _meet(coordinator: str | None, count: int | None, index: int | None, cluster: str | None) -> _Meeting:
    from jax._src.distributed import global_state  # What was detected, and the key-value store, have no public name.

    jax.config.update("jax_enable_preemption_service", False)  # It would make the process deaf to SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method=cluster or "deactivate",
            coordinator_bind_address=coordinator,
            initialization_timeout=_MEETING_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        remedy = "Join the hosts before anything runs on JAX" + f", inside a {cluster} job" * bool(cluster)
        raise InputError(f"The hosts could not meet: {str(error).split('. ')[0].rstrip('.')}. {remedy}.") from None
    index, count, store = global_state.process_id, global_state.num_processes, global_state.client
    assert store is not None and global_state.coordinator_address is not None
    host, _ = _parse(global_state.coordinator_address)
    server = None if index else _listen((host if coordinator else "", 0))
    if server:
        store.key_value_set(_INVITATION, f"{server.getsockname()[1]} {secrets.token_hex(16)}")
    port, token = store.blocking_key_value_get(_INVITATION, 1000 * _MEETING_SECONDS).split()
    jax.distributed.shutdown()
    # From here on JAX, its compilation cache and Orbax take this process for a lone one.
    global_state.process_id, global_state.num_processes = 0, 1
    return _Meeting(index, count, server, (host, int(port)), token.encode())


def _connect(meeting: _Meeting) -> dict[int, socket.socket]:
    """By the index of the host at the other end: host 0 has a connection to each, the others one to host 0."""
    try:
        if meeting.server is None:
            connection = socket.create_connection(meeting.address, SILENCE_SECONDS)
            connection.sendall(meeting.token + meeting.index.to_bytes(4))
            return {0: connection}
        connections: dict[int, socket.socket] = {}
        with meeting.server as server:
            server.settimeout(SILENCE_SECONDS)
            while len(connections) < meeting.count - 1:
                connection = server.accept()[0]
                connection.settimeout(SILENCE_SECONDS)
                if secrets.compare_digest(connection.recv(len(meeting.token)), meeting.token):
                    connections[int.from_bytes(connection.recv(4))] = connection
                else:
                    connection.close()
        return connections
    except OSError as error:
        raise HostError(f"The hosts could not connect on port {meeting.address[1]} of host 0: {error}") from None
