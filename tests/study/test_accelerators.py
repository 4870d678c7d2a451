"""What can be checked of GPUs and TPUs without one."""

import dataclasses
import operator
import sys
from unittest import mock

import jax
import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax import runtime
from hvdc_jax.data.mmc_names import ARM_LABELS, CURRENTS
from hvdc_jax.experiments import cli
from hvdc_jax.methods import table
from hvdc_jax.plants.batches import in_batches
from hvdc_jax.training import programs, sizing
from hvdc_jax.training.batches import Job, Trainer
from tests.lowered import rounded_products

# The other ablations differ from these by switches only.
NAMES = [name for name in table.METHODS if not name.startswith("drncnn_") or name == "drncnn_plain"]
LABELS = ("normal", *ARM_LABELS)


def mmc_like(records, samples):
    """Of the right shape only, in no memory."""
    small = hj.Dataset.from_arrays(np.ones((records, 1, 9)), np.resize(LABELS, records), 5000, CURRENTS, "A")
    return dataclasses.replace(small, signals=np.broadcast_to(np.float32([0] * 3 + [1] * 6), (records, samples, 9)))


class Lowered(Exception):
    """Ends the run before anything is compiled."""


@pytest.mark.parametrize("name", NAMES)
def test_its_programs_lower_for_cuda_and_tpu(name, monkeypatch):
    """The code's branches for an accelerator are the ones traced, with two fits on each device."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    batched, modules = programs.batched.__wrapped__, {}  # Past the cache, which holds the CPU's branches.

    @dataclasses.dataclass
    class Exporting:
        function: object
        program: object

        def __call__(self, *arguments):
            exported = jax.export.export(self.program, platforms=("cuda", "tpu"))(*arguments)
            modules[self.function] = exported.mlir_module()
            # Zeros for arrays, and one example a fit, are enough for the host's part.
            return exported.out_tree.unflatten(
                [np.full(aval.shape, not aval.shape[1:], aval.dtype) for aval in exported.out_avals]
            )

        def lower(self, *arguments):
            variables = self(*arguments).variables
            trainer._scores(variables, programs.mesh(2))
            raise Lowered

    monkeypatch.setattr(programs, "batched", lambda function, *rest: Exporting(function, batched(function, *rest)))
    monkeypatch.setattr(programs, "compiled", lambda program, arguments: program.lower(*arguments))
    trainer = Trainer(table.METHODS[name], mmc_like(14, 300), chunk_size=4)
    with pytest.raises(Lowered):
        next(trainer.run([Job(np.arange(14), np.random.SeedSequence(0))] * 4, 14))
    assert len(modules) == 3 and "gather" in modules[programs.fit]
    assert not any(word in text for text in modules.values() for word in ("lapack", "callback"))
    assert rounded_products(modules[programs.fit]) == [] and "stablehlo.dot_general" in modules[programs.fit]
    assert rounded_products(modules[programs.preprocess] + modules[programs.score]) == []


@pytest.mark.parametrize("name", NAMES)
def test_all_20_repeats_of_the_papers_size_go_in_one_chunk_on_a_large_accelerator_only(name, monkeypatch):
    monkeypatch.setattr(jax, "local_device_count", lambda: 1)
    method, sizes = table.METHODS[name], []
    for memory in (60 * 10**9, 10**9):  # JAX takes three quarters of an 80 GB card.
        monkeypatch.setattr(sizing, "accelerator_memory", lambda memory=memory: memory)
        needs = Trainer(method, mmc_like(700, 5001)).needs
        sizes.append(needs.chunking(20, 630 * method.preprocessing.copies(5001)).size)
        assert not needs.in_pieces
    assert sizes[0] == 20 and (needs.batch or sizes[1] < 20)


def test_signals_that_fit_the_device_go_there_though_the_host_is_smaller(monkeypatch):
    data = mmc_like(700, 5001)  # 126 MB
    monkeypatch.setattr(sizing, "accelerator_memory", lambda: 60 * 10**9)
    for host, in_pieces in (3 * 10**8, False), (10**8, True):
        monkeypatch.setattr(runtime, "available_memory", lambda host=host: host)
        assert Trainer(table.METHODS["cnn"], data).needs.in_pieces == in_pieces


def test_a_simulator_keeps_to_the_cpu_beside_an_accelerator(monkeypatch):
    cpus = jax.local_devices()
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpus if backend == "cpu" else ["a GPU"])
    ((_, doubled),) = in_batches(operator.mul, 2, lambda numbers: numbers, records=3, per_device=2, record_axis=0)
    assert doubled.tolist() == [0, 2, 4]


def test_a_full_device_is_one_line_and_other_errors_are_not_hidden(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hvdc-jax"])
    monkeypatch.setattr(cli, "_show_messages", lambda: None)
    monkeypatch.setattr(cli.gc, "set_threshold", lambda _: None)
    for text, outcome, message in [
        ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.", SystemExit, "device is out of memory"),
        ("INTERNAL: something else", jax.errors.JaxRuntimeError, "something else"),
    ]:
        with pytest.raises(outcome, match=message):
            cli.Command("", uses_jax=False).run(mock.Mock(side_effect=jax.errors.JaxRuntimeError(text)))
