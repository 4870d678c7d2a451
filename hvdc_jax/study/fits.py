"""Running and scoring a study's fits, each host its share."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split, split_seed
from hvdc_jax.study.hosts import Hosts, Message
from hvdc_jax.study.plan import Plan
from hvdc_jax.study.results import FitKey, FitResult
from hvdc_jax.study.scoring import scored
from hvdc_jax.training.batches import Job, Outcome, Trainer
from hvdc_jax.trees import Variables


class Finished(NamedTuple):
    """A fit, with its variables if they are to be kept."""

    key: FitKey
    fit: FitResult
    variables: Variables | None = None
    seconds: float = 0.0

    def to_message(self) -> Message:
        return self._asdict() | {"key": list(self.key), "fit": self.fit.to_arrays()}

    @classmethod
    def from_message(cls, message: Message) -> "Finished":
        fit = FitResult.from_arrays(message["fit"])
        return cls(FitKey(*message["key"]), fit, message["variables"], message["seconds"])


def own_share(
    plan: Plan,
    data: Dataset,
    splits: Mapping[float, list[Split]],
    pending: Sequence[FitKey],
    hosts: Hosts,
    chunk_size: int | None,
    starting: Callable[[str, float], None] = lambda *_: None,
) -> Iterator[Iterator[Finished]]:
    """Runs this host's share of the pending fits, and yields them by the chunk that ran at once.

    They are dealt out in turn, so each host has some of each cost.
    """
    own = pending[hosts.index :: hosts.count]
    for method in plan.methods:
        trainer = Trainer(method, data, chunk_size)
        for share, repeats in splits.items():
            keys = [key for key in own if key[:2] == (method.name, share)]
            jobs = [Job(repeats[key.repeat].train, split_seed(plan.seed, share, key.repeat)) for key in keys]
            starting(method.name, share)
            chunks = trainer.run(jobs, max(len(split.train) for split in repeats), -(-plan.repeats // hosts.count))
            waiting = iter(keys)
            for chunk in chunks:
                yield (
                    _finished(plan, data, repeats[key.repeat], key, outcome, hosts.count)
                    for outcome, key in zip(chunk, waiting, strict=False)
                )


def from_all_hosts(own: Iterator[Iterator[Finished]], hosts: Hosts, count: int) -> Iterator[Finished]:
    """All `count` fits. In each round every host runs one chunk of `own`, and then gets those of the others."""
    if hosts.count == 1:
        yield from itertools.chain.from_iterable(own)
        return
    while count:
        for message in hosts.exchange({"fits": [finished.to_message() for finished in next(own, iter(()))]}):
            count -= len(message["fits"])
            yield from map(Finished.from_message, message["fits"])


def _finished(plan: Plan, data: Dataset, split: Split, key: FitKey, outcome: Outcome, host_count: int) -> Finished:
    kept = (plan.all_checkpoints or key.repeat == 0) and not outcome.diverged
    seconds = (outcome.train_seconds + outcome.score_seconds) / host_count
    method = next(method for method in plan.methods if method.name == key.method)
    return Finished(key, scored(method, data, split, outcome), outcome.variables() if kept else None, seconds)
