"""Several hosts on one sweep. They meet through `jax.distributed`, and pass results by a collective."""

import contextlib
import dataclasses
import os
import socket
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec

from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.settings import whole_number

HEARTBEAT_SECONDS = 60  # JAX ends all hosts when one has been silent for so long.
_MEETING_SECONDS = 300
_PARTING_SECONDS = 7 * 24 * 3600  # At its exit a host waits for the others, and host 0 still has the report to write.
_LEAST_BYTES = 2**16
_STDOUT, _STDERR = 1, 2
_CLUSTERS = ("slurm", "gcetpu", "gketpu")
# Messages travel between the hosts' CPUs, whatever they fit on.
_BACKEND = "cpu"

Message = dict[str, Any]  # Of plain values and arrays, as MessagePack holds them.


class HostError(ConnectionError):
    """Another host has failed, or is out of reach."""


@dataclasses.dataclass(frozen=True)
class Hosts:
    """This host's place among those that run a sweep; by default it is alone. Get one from `join_hosts`."""

    index: int = 0
    count: int = 1

    def exchange(self, message: Message) -> list[Message]:
        """Every host's message, by its index. It waits until all have called it, and raises if one has stopped."""
        if self.count == 1:
            return [message]
        content = np.frombuffer(serialization.msgpack_serialize(message), np.uint8)
        try:
            sizes = _all_gather(np.array([content.size], np.uint32))[:, 0].tolist()
            padded = max(1 << max(sizes).bit_length(), _LEAST_BYTES)  # Each length takes a compilation.
            rows = _all_gather(np.pad(content, (0, padded - content.size)))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise HostError("Another host was lost. Start the sweep again, on any hosts, to resume it.") from error
        messages = [serialization.msgpack_restore(row[:size].tobytes()) for row, size in zip(rows, sizes, strict=True)]
        for received in messages:
            if "stopped" in received:
                raise HostError(received["stopped"])
        return messages


@contextlib.contextmanager
def join_hosts(
    coordinator: str | None = None, count: int | None = None, index: int | None = None, cluster: str | None = None
) -> Iterator[Hosts]:
    """Waits for the other hosts, and yields the `hosts` argument of `sweep`. Enter it before anything runs on JAX.

    An error inside it stops the other hosts too. The processes stay joined until they exit.

    Args:
        coordinator: "ADDRESS:PORT" of host 0, whose coordinator listens on that address only.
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
        _check_coordinator(coordinator, index)
    hosts = _meet(coordinator, count, index, cluster)
    _connect(hosts)
    try:
        yield hosts
    except HostError:
        raise
    except BaseException as error:
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        with contextlib.suppress(HostError):
            hosts.exchange({"stopped": f"Host {hosts.index} stopped: {cause}"})
        raise
    hosts.exchange({})  # Another host may yet stop with an error.


def _check_coordinator(coordinator: str, index: int | None) -> None:
    """Refuses an address that host 0 cannot listen on, since JAX would crash on it."""
    host, _, port = str(coordinator).rpartition(":")
    require(
        host and port.isdecimal() and 0 < int(port) < 2**16,
        f"The coordinator must be ADDRESS:PORT, as in node0:7000, not {coordinator!r}.",
    )
    if index == 0:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            socket.create_server((host.strip("[]"), int(port)), family=family).close()
        except OSError as error:
            raise HostError(f"Host 0 cannot listen on {coordinator}: {error}") from None


def _meet(coordinator: str | None, count: int | None, index: int | None, cluster: str | None) -> Hosts:
    jax.config.update("jax_enable_preemption_service", False)  # It would make the process deaf to SIGTERM.
    try:
        if not jax.distributed.is_initialized():
            jax.distributed.initialize(
                coordinator,
                count,
                index,
                cluster_detection_method=cluster or "deactivate",
                coordinator_bind_address=coordinator,
                initialization_timeout=_MEETING_SECONDS,
                heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
                shutdown_timeout_seconds=_PARTING_SECONDS,
            )
        return Hosts(jax.process_index(_BACKEND), jax.process_count(_BACKEND))
    except (ValueError, RuntimeError) as error:
        remedy = "Join the hosts before anything runs on JAX" + f", inside a {cluster} job" * bool(cluster)
        raise InputError(f"The hosts could not meet: {str(error).split('. ')[0].rstrip('.')}. {remedy}.") from None


def _connect(hosts: Hosts) -> None:
    """Runs the first collective, which connects the hosts and allows them little time to come.

    Gloo reports that on standard output, which is for results, so that is turned to standard error meanwhile.
    """
    output = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        hosts.exchange({})
    finally:
        os.dup2(output, _STDOUT)
        os.close(output)


def _all_gather(row: np.ndarray) -> np.ndarray:
    """[host, length] from each host's [length]. One device of each takes part, so their counts may differ."""
    devices = {device.process_index: device for device in jax.devices(_BACKEND)}
    mesh = Mesh(np.array([devices[index] for index in sorted(devices)]), ("host",))
    rows = multihost_utils.host_local_array_to_global_array(row[None], mesh, PartitionSpec("host"))
    return multihost_utils.process_allgather(rows, tiled=True)
