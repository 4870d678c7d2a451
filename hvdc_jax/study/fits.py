"""Running and scoring a study's fits, each host its share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.splits import Split, split_seed
from hvdc_jax.study.links import Hosts, Message
from hvdc_jax.study.plan import Plan
from hvdc_jax.study.results import FitKey, FitResult
from hvdc_jax.study.scoring import scored
from hvdc_jax.training.batches import Job, Trainer
from hvdc_jax.training.task import Variables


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
) -> Iterator[Finished]:
    """Runs this host's share of the pending fits. They are dealt out in turn, so each host has some of each cost."""
    own = pending[hosts.index :: hosts.count]
    for method in plan.methods:
        trainer = Trainer(method, data, chunk_size)
        for share, repeats in splits.items():
            keys = [key for key in own if key[:2] == (method.name, share)]
            jobs = [Job(repeats[key.repeat].train, split_seed(plan.seed, share, key.repeat)) for key in keys]
            starting(method.name, share)
            chunks = trainer.run(jobs, max(len(split.train) for split in repeats), -(-plan.repeats // hosts.count))
            for key, outcome in zip(keys, (one for chunk in chunks for one in chunk), strict=False):
                kept = (plan.all_checkpoints or key.repeat == 0) and not outcome.diverged
                fit = scored(data, repeats[key.repeat], outcome)
                seconds = (outcome.train_seconds + outcome.score_seconds) / hosts.count
                yield Finished(key, fit, outcome.variables() if kept else None, seconds)


def gathered(own: Iterator[Finished], hosts: Hosts, count: int) -> Iterator[Finished]:
    """On host 0: all `count` fits, its own and those that the other hosts send meanwhile."""
    for _ in range(count):
        ours = None if hosts.has_message() else next(own, None)
        yield ours or Finished.from_message(hosts.receive())
