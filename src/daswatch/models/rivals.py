"""The four networks that the second paper compares itself with. It only names them, so the layouts are ours."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional


def _frames(traces: Tensor, size: int) -> Tensor:
    return functional.pad(traces, (0, -traces.shape[1] % size)).unflatten(1, (-1, size))


class CnnDense(nn.Module):
    def __init__(self, length: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in ((1, 16), (16, 32), (32, 64), (64, 64)):
            layers += [
                nn.Conv1d(inputs, outputs, 7, padding=3),
                nn.BatchNorm1d(outputs),
                nn.ReLU(),
                nn.MaxPool1d(4, ceil_mode=True),
            ]
            length = -(-length // 4)
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * length, 128), nn.ReLU())
        self.head = nn.Linear(128, classes)

    def embed(self, traces: Tensor, images: Tensor) -> Tensor:
        return self.body(traces[:, None])


class CdilCbam(nn.Module):
    """Circular dilated convolutions with channel and position attention; optionally beside a BiLSTM."""

    def __init__(self, classes: int, bilstm: bool) -> None:
        super().__init__()
        self.first = nn.Conv1d(1, 32, 1)
        self.layers = nn.ModuleList(nn.Conv1d(32, 32, 3, dilation=2**k) for k in range(11))
        self.norm = nn.BatchNorm1d(32)
        self.channels = nn.Sequential(nn.Linear(32, 8), nn.ReLU(), nn.Linear(8, 32))
        self.positions = nn.Conv1d(2, 1, 7, padding=3)
        self.bilstm = nn.LSTM(25, 64, batch_first=True, bidirectional=True) if bilstm else None
        self.head = nn.Linear(32 + 128 * bilstm, classes)

    def embed(self, traces: Tensor, images: Tensor) -> Tensor:
        x = self.first(traces[:, None])
        length = traces.shape[1]
        for k, layer in enumerate(self.layers):
            reach = 2**k
            around = (
                functional.pad(x, (reach, reach), "circular")
                if reach <= length
                else x[:, :, torch.arange(-reach, length + reach) % length]
            )
            x = x + layer(around).relu()
        x = self.norm(x)
        x = x * (self.channels(x.mean(dim=2)) + self.channels(x.amax(dim=2))).sigmoid()[:, :, None]
        x = (x * self.positions(torch.stack([x.mean(dim=1), x.amax(dim=1)], dim=1)).sigmoid()).mean(dim=2)
        return x if self.bilstm is None else torch.cat([x, *self.bilstm(_frames(traces, 25))[1][0]], dim=1)


class DbnLstm(nn.Module):
    """Two restricted Boltzmann machines on frames of 50 samples, and then an LSTM."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.machines = nn.ModuleList([nn.Linear(50, 64), nn.Linear(64, 32)])
        self.lstm = nn.LSTM(32, 64, batch_first=True)
        self.head = nn.Linear(64, classes)

    @torch.no_grad()
    def pretrain(self, traces: Tensor, steps: int = 400, rate: float = 0.02) -> None:
        """Contrastive divergence, one layer after the other. The first has Gaussian visible units."""
        data = _frames(traces, 50).flatten(0, 1)
        for k, machine in enumerate(self.machines):
            assert isinstance(machine, nn.Linear)
            visible_bias = data.mean(dim=0)
            for _ in range(steps):
                seen = data[torch.randint(len(data), (128,))]
                hidden = machine(seen).sigmoid()
                dream = hidden.bernoulli() @ machine.weight + visible_bias
                dream = dream.sigmoid() if k else dream
                again = machine(dream).sigmoid()
                machine.weight.add_(hidden.T @ seen - again.T @ dream, alpha=rate / len(seen))
                machine.bias.add_((hidden - again).mean(dim=0), alpha=rate)
                visible_bias += rate * (seen - dream).mean(dim=0)
            data = machine(data).sigmoid()

    def embed(self, traces: Tensor, images: Tensor) -> Tensor:
        x = _frames(traces, 50)
        for machine in self.machines:
            x = machine(x).sigmoid()
        return self.lstm(x)[1][0][0]
