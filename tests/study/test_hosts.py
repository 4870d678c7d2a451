"""One sweep on any devices and hosts. The hosts are processes that meet on the loopback interface."""

import json
import shutil
import socket

import jax
import numpy as np
import psutil
import pytest

import hvdc_jax as hj
from hvdc_jax.study.hosts import HostError, join_hosts
from tests.study import processes
from tests.study.processes import Sweep
from tests.toys import three_phase

STUDY = [
    "--config.methods=cnn",
    "--config.settings.cnn.epochs=3",
    "--config.test_proportions=0.5",
    "--config.repeats=5",
    "--config.all_checkpoints=true",
]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "toy.h5"
    three_phase(per_class=8, samples=60).save(path)
    return [f"--data={path}", *STUDY]


@pytest.fixture(scope="module")
def alone(flags, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    Sweep(*flags, f"--workdir={workdir}").wait()
    return hj.load_results(workdir)


def two_hosts(flags, folder, before=(None, None), extra=()):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"]
    return [
        Sweep(
            *flags, *meeting, f"--host={k}", f"--workdir={folder / str(k)}", *extra * k, devices=1 + k, before=before[k]
        )
        for k in range(2)
    ]


def assert_same(workdir, expected):
    """Up to rounding, which depends on how many fits a device runs at once."""
    results = hj.load_results(workdir)
    assert results.table.drop(columns=processes.TIMES).equals(expected.table.drop(columns=processes.TIMES))
    assert len({fit.losses[-1] for fit in expected.fits.values()}) == 5
    for key, fit in expected.fits.items():
        np.testing.assert_allclose(results.fits[key].losses, fit.losses, rtol=1e-4)
    ours, theirs = (hj.Model.load(one.workdir / "checkpoints/cnn/test_0.5/repeat_03") for one in (results, expected))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours.variables, theirs.variables)


def test_three_devices_give_the_results_of_one(flags, alone, tmp_path):
    Sweep(*flags, f"--workdir={tmp_path}", devices=3).wait()
    assert '"3 x cpu"' in (tmp_path / "study.json").read_text("utf-8")
    assert_same(tmp_path, alone)


def check_that_it_listens_on_loopback_only():
    listening = [link.laddr.ip for link in psutil.Process().net_connections() if link.status == psutil.CONN_LISTEN]
    assert listening and all(address.endswith("127.0.0.1") for address in listening), listening


def check_from_within():
    """After the sweep, host 0 goes on to load models alone, as the report does."""
    processes.at_fit(1, check_that_it_listens_on_loopback_only)
    hj.write_report = lambda results, by: "evaluate agrees" * bool(hj.evaluate_sweep(results.workdir)["agrees"].all())


def test_two_unlike_hosts_give_the_results_of_one_and_one_writes_them(flags, alone, tmp_path):
    too_many = (processes.at_fit, 3, processes.die)
    first, second = two_hosts([*flags, "--json"], tmp_path, ((check_from_within,), too_many))
    assert "evaluate agrees" in first.wait() and "accuracy" not in second.wait() and not (tmp_path / "1").exists()
    assert json.loads(first.results)["fits"] == 5
    assert_same(tmp_path / "0", alone)


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_host_ends_the_run_and_it_resumes(flags, alone, tmp_path, lost):
    """JAX may abort the surviving host before it can print a message of ours, so only its status is checked."""
    shutil.copytree(alone.workdir, tmp_path / "0")
    for repeat in (1, 2, 3):
        (tmp_path / f"0/fits/cnn/test_0.5/repeat_{repeat:02}.npz").unlink()
    dying = (processes.at_fit, 1, processes.die)
    hosts = two_hosts(flags, tmp_path, [(processes.with_heartbeat, 4, dying if k == lost else None) for k in range(2)])
    for host in hosts:
        host.wait(None)
        assert host.process.exitcode
    assert len(hj.load_results(tmp_path / "0").table) == 2
    for host in [Sweep(*flags, f"--workdir={tmp_path / '0'}", devices=3)] if lost else two_hosts(flags, tmp_path):
        host.wait()
    assert_same(tmp_path / "0", alone)


def test_a_mistake_on_one_host_stops_the_other_with_its_cause(flags, tmp_path):
    first, second = (host.wait(1) for host in two_hosts(flags, tmp_path, extra=("--config.repeats=0",)))
    assert "Host 1 stopped: repeats must be at least 1" in first and "repeats must be at least 1" in second


def test_hosts_with_different_studies_both_say_so(flags, tmp_path):
    for host in two_hosts(flags, tmp_path, extra=("--config.seed=3",)):
        assert "Host 1 has another study than host 0: seed was 0, is now 3" in host.wait(1)


@pytest.fixture
def calls(monkeypatch):
    """Stands in for JAX's meeting, so that nothing is detected or opened."""
    calls = []

    def initialize(*_, **options):
        calls.append(options)
        raise ValueError("no cluster")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    return calls


def test_it_binds_the_named_address_and_detects_only_on_request(calls):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(HostError, match="cannot listen"), join_hosts(address, 2, 0):
            pass
    for arguments in ((address, 2, 0), (None, None, None, "slurm")):
        with pytest.raises(hj.InputError, match="could not meet: no cluster"), join_hosts(*arguments):
            pass
    used = [(call["coordinator_bind_address"], call["cluster_detection_method"]) for call in calls]
    assert used == [(address, "deactivate"), (None, "slurm")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("127.0.0.1:7000", 2), "--host"),
        (("127.0.0.1", 2, 0), "ADDRESS:PORT"),
        (("127.0.0.1:7000", 2, 2), "no host 2"),
        (("127.0.0.1:7000", 1.5, 0), "whole number"),
        ((None, None, None, "slrum"), "Did you mean 'slurm'"),
    ],
)
def test_mistakes_are_named(calls, arguments, message):
    with pytest.raises(hj.InputError, match=message), join_hosts(*arguments):
        pass
    assert not calls
