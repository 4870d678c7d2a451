"""The methods in PyTorch: dense weights, the same algorithms and the same stopping rules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from hvdc_jax.training.preprocessing import covering_starts, drop_correlated

Tensors = list[torch.Tensor]


def scg(loss: Callable[[], torch.Tensor], params: Tensors, iterations: int, tolerance: float) -> None:
    """Scaled conjugate gradient, in place. The curvature reuses the graph of the last gradient."""

    def evaluate() -> tuple[float, Tensors]:
        value = loss()
        return value.item(), list(torch.autograd.grad(value, params, create_graph=True))

    @torch.no_grad()
    def dot(a: Any, b: Any) -> float:
        return sum(torch.dot(x.reshape(-1), y.reshape(-1)).item() for x, y in zip(a, b, strict=True))

    value, gradient = evaluate()
    direction = [-part.detach() for part in gradient]
    damping, norm, exact = 5e-7, dot(gradient, gradient), None
    for _ in range(iterations):
        if norm <= tolerance**2 or damping > 1e30:
            return
        if exact is None:
            exact = dot(torch.autograd.grad(gradient, params, direction), direction)
            length, descent = dot(direction, direction), -dot(direction, gradient)
        if exact + damping * length <= 0:
            damping = -2 * exact / length
        curvature = exact + damping * length
        step = descent / curvature
        with torch.no_grad():
            torch._foreach_add_(params, direction, alpha=step)
        new_value, new_gradient = evaluate()
        agreement = 2 * (value - new_value) / (step * descent)
        with torch.no_grad():
            if agreement >= 0:
                norm = dot(new_gradient, new_gradient)
                torch._foreach_mul_(direction, (norm - dot(new_gradient, gradient)) / descent)
                torch._foreach_sub_(direction, new_gradient)
                value, gradient, exact = new_value, new_gradient, None
            else:
                torch._foreach_add_(params, direction, alpha=-step)
        if agreement >= 0.75:
            damping /= 4
        elif agreement < 0.25:
            damping += curvature * (1 - agreement) / length


def fine_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy that resolves losses under 1e-7, so that SCG converges as ours does."""
    own = functional.one_hot(labels, logits.shape[1]).bool()
    return functional.softplus(logits.masked_fill(own, -1e30).logsumexp(1) - logits[own]).mean()


def ae_dnn(settings: dict[str, Any], train: torch.Tensor, labels: torch.Tensor, test: torch.Tensor) -> torch.Tensor:
    """Predictions of the stacked autoencoder with one hidden layer."""
    train, test = (part.flatten(1) for part in preprocessed(settings, train, test))
    features, (hidden,), goal = train.shape[1], settings["hidden"], settings["sparsity"]
    encoder, decoder = nn.Linear(features, hidden), nn.Linear(hidden, features)
    head = nn.Linear(hidden, int(labels.max()) + 1)
    for layer, bound in ((encoder, 0.01), (decoder, 0.01), (head, 0.0)):
        layer.to(train.device)
        nn.init.uniform_(layer.weight, -bound, bound)
        nn.init.zeros_(layer.bias)

    def encode(x: torch.Tensor) -> torch.Tensor:
        return encoder(x).clamp(0, 1)

    def reconstruction_loss() -> torch.Tensor:
        code = encode(train)
        active = code.mean(0).clamp(1e-6, 1 - 1e-6)
        divergence = (goal * (goal / active).log() + (1 - goal) * ((1 - goal) / (1 - active)).log()).sum()
        squares = sum(torch.dot(layer.weight.view(-1), layer.weight.view(-1)) for layer in (encoder, decoder))
        penalty = settings["l2"] / 2 * squares + settings["sparsity_weight"] * divergence
        return functional.mse_loss(decoder(code).sigmoid(), train) + penalty / features

    tolerance = settings["tolerance"]
    scg(
        reconstruction_loss,
        [*encoder.parameters(), *decoder.parameters()],
        settings["pretrain_epochs"],
        tolerance,
    )
    code = encode(train).detach()
    scg(
        lambda: fine_cross_entropy(head(code), labels),
        [*head.parameters()],
        settings["head_epochs"],
        tolerance,
    )
    stack = [*encoder.parameters(), *head.parameters()]
    scg(lambda: fine_cross_entropy(head(encode(train)), labels), stack, settings["epochs"], tolerance)
    with torch.no_grad():
        return head(encode(test)).argmax(1)


def preprocessed(settings: dict[str, Any], train: torch.Tensor, test: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Both sides, averaged and scaled once, and without the channels that the filters mask."""
    if settings["scaling"] == "centre":
        mean = train.mean(0)
        return train - mean, test - mean
    parts = [
        part.unflatten(1, (-1, settings["decimation"])).mean(2) if settings["decimation"] > 1 else part
        for part in (train, test)
    ]
    keep = parts[0].amax((0, 1)) > parts[0].amin((0, 1))
    if settings["max_correlation"] < 1:
        r = torch.corrcoef(parts[0].flatten(0, 1).T).nan_to_num()
        keep = torch.tensor(
            drop_correlated(r.cpu().numpy(), keep.cpu().numpy(), settings["max_correlation"]).tolist()
        ).to(r.device)
    if not keep.all():
        parts = [part[..., keep] for part in parts]
    if settings["knee"]:
        knee = settings["knee"] * parts[0].abs().amax((0, 1))
        parts = [(part.abs() / knee).log1p().copysign(part) for part in parts]
    low, high = parts[0].amin((0, 1)), parts[0].amax((0, 1))
    parts = [(part - low).div_(high - low) for part in parts]
    if settings["whitening"]:
        samples = parts[0].flatten(0, 1)
        variances, axes = torch.linalg.eigh(torch.cov(samples.T))
        mixing = axes / (variances.clamp(0) + settings["whitening"]).sqrt() @ axes.T
        parts = [(part - samples.mean(0)) @ mixing for part in parts]
    return tuple(parts)


class Block(nn.Module):
    """One block of DRNCNN with all four switches on."""

    def __init__(self, inputs: int, width: int, size: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, width, size, padding="same", dilation=dilation, bias=False)
        self.norm, self.activate = nn.BatchNorm1d(width), nn.PReLU(width)
        self.skip = nn.Identity() if inputs == width else nn.Conv1d(inputs, width, 1, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool1d(self.activate(self.norm(self.conv(x)) + self.skip(x)), 2)


class MeanState(nn.Module):
    """A recurrent layer's mean state over time."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x)[0].mean(1)


def network(name: str, settings: dict[str, Any], length: int, channels: int, classes: int) -> nn.Module:
    """Convolutional networks take [batch, channel, time], and the others [batch, time, channel]."""
    layers: list[nn.Module]
    if name == "cnn":
        conv = nn.Conv1d(
            channels, settings["filters"], settings["kernel_size"], settings["stride"], settings["padding"]
        )
        pool = [nn.ConstantPad1d(settings["pool"] - 1, 0.0), nn.AvgPool1d(settings["pool"])]
        layers = [conv, nn.LeakyReLU(settings["leak"]), *pool, nn.Flatten()]
        width = nn.Sequential(*layers)(torch.zeros(1, channels, length)).shape[1]
    elif name == "drncnn":
        widths, width = [channels, *settings["widths"]], settings["dense"]
        layers = [Block(widths[k], widths[k + 1], settings["kernel_size"], 2**k) for k in range(len(widths) - 1)]
        layers += [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(widths[-1], width), nn.PReLU(width)]
    elif name == "fc":
        layers, width = [nn.Flatten()], length * channels
        for hidden in settings["hidden"]:
            layers, width = [*layers, nn.Linear(width, hidden), nn.ReLU()], hidden
    else:
        recurrent = (nn.LSTM if settings["gated"] else nn.RNN)(channels, settings["hidden"], batch_first=True)
        width = settings["dense"]
        layers = [MeanState(recurrent), nn.Linear(settings["hidden"], width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, classes))


def _examples(
    name: str, settings: dict[str, Any], train: torch.Tensor, labels: torch.Tensor, test: torch.Tensor
) -> tuple[nn.Module, torch.Tensor, torch.Tensor, Tensors]:
    """A new network, its training windows and their labels, and each of the windows that cover the test records."""
    train, test = preprocessed(settings, train, test)
    device = train.device  # Named each time, since a default device would slow every call.
    records, samples, channels = train.shape
    length = settings["window"] // settings["decimation"] or samples
    rows = torch.arange(records, device=device).repeat_interleave(
        settings["windows_per_record"] if length < samples else 1
    )

    def windows(signals: torch.Tensor, rows: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
        cut = signals.unfold(1, length, 1).transpose(2, 3)[rows, starts]
        return cut.transpose(1, 2).contiguous() if name in ("cnn", "drncnn") else cut

    every = torch.arange(len(test), device=device)
    covering = [windows(test, every, torch.full_like(every, start)) for start in covering_starts(samples, length)]
    examples = windows(train, rows, torch.randint(samples - length + 1, rows.shape, device=device))
    return network(name, settings, length, channels, int(labels.max()) + 1).to(device), examples, labels[rows], covering


def _descend(
    settings: dict[str, Any], params: Tensors, count: int, loss: Callable[..., torch.Tensor], stacked: bool = False
) -> None:
    """Minibatch steps over `count` examples. With `stacked`, each parameter has a leading axis of fits."""
    size, epochs, rate = settings["batch_size"], settings["epochs"], settings["learning_rate"]
    steps, adam = -(-count // size), settings["optimizer"] == "adam"
    groups = [
        {"params": [p for p in params if (p.ndim > 1 + stacked) == decays], "weight_decay": settings["l2"] * decays}
        for decays in (True, False)
    ]
    optimizer = (
        torch.optim.Adam(groups, rate, fused=True)
        if adam
        else torch.optim.SGD(groups, rate, settings["momentum"], fused=True)
    )
    schedule = adam and torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps * epochs, pct_start=0.05, cycle_momentum=False
    )
    for _ in range(epochs):
        for batch in torch.randperm(count)[torch.arange(steps * size) % count].view(steps, size).to(params[0].device):
            optimizer.zero_grad()
            loss(batch).backward()
            if schedule and stacked:
                norms = torch.cat([p.grad.flatten(1) for p in params], 1).norm(dim=1).clamp(min=1)
                torch._foreach_div_([p.grad for p in params], [norms.view(-1, *[1] * (p.ndim - 1)) for p in params])
            elif schedule:
                nn.utils.clip_grad_norm_(params, 1.0, foreach=True)
            optimizer.step()
            if schedule:
                schedule.step()


def minibatch(name: str, compiled: bool, settings: dict[str, Any], *fit: torch.Tensor) -> torch.Tensor:
    """Predictions of a network that trains on minibatches."""
    model, examples, labels, covering = _examples(name, settings, *fit)
    forward = torch.compile(model) if compiled else model

    def loss(batch: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(forward(examples.index_select(0, batch)), labels[batch])

    _descend(settings, list(model.parameters()), len(examples), loss)
    with torch.no_grad():
        return sum(model.eval()(part).log_softmax(1) for part in covering).argmax(1)


def stacked(name: str, settings: dict[str, Any], fits: list[Tensors]) -> torch.Tensor:
    """[fit, record] predictions, with all fits trained at once under `torch.func.vmap`."""
    models, windows, targets, coverings = zip(*(_examples(name, settings, *fit) for fit in fits), strict=True)
    state, examples, labels = torch.func.stack_module_state(list(models)), torch.stack(windows), torch.stack(targets)
    forward = torch.func.vmap(lambda own, x: torch.func.functional_call(models[0], own, x))

    def loss(batch: torch.Tensor) -> torch.Tensor:
        logits = forward(state, examples.index_select(1, batch))
        return len(fits) * functional.cross_entropy(logits.flatten(0, 1), labels[:, batch].flatten())

    _descend(settings, list(state[0].values()), examples.shape[1], loss, stacked=True)
    models[0].eval()
    with torch.no_grad():
        return sum(forward(state, torch.stack(part)).log_softmax(2) for part in zip(*coverings, strict=True)).argmax(2)
