"""The GRT-Transformer: a GRU on the trace, and attention over its angular field and its recurrence plot."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from daswatch.errors import UsageError

WIDTH, HEADS = 64, 4
BRANCHES = ("sequence", "gasf", "recurrence")
FUSIONS = ("stack", "weighted", "sum")


@dataclass(frozen=True)
class GrtSpec:
    """`frames` is how many short spectra the GRU reads; 0 is every sample.

    Beside each, it reads the lowest `fine` bins of a spectrum long enough to tell an engine's harmonics from a rumble.
    With `contours`, it reads that many filters' answers to each spectrogram in place of the bins.
    """

    image: int = 48
    patch: int = 8
    planes: int = 1
    filters: int = 8
    embedding: int = 64
    frames: int = 64
    fine: int = 0
    contours: int = 0
    depth: int = 1
    feed_forward: bool = False
    fusion: str = "stack"
    bilstm: bool = True
    branches: tuple[str, ...] = BRANCHES

    def __post_init__(self) -> None:
        if self.fusion not in FUSIONS or not 1 <= self.depth <= 24 or not set(BRANCHES) >= set(self.branches) != set():
            raise UsageError(
                f"--fusion must be one of {', '.join(FUSIONS)}, --depth 1 to 24, and branches among {BRANCHES}"
            )


COMPACT_GRT = GrtSpec(fine=96, contours=16)
PAPER_GRT = GrtSpec(image=227, patch=16, planes=3, filters=16, embedding=512, frames=0)


class Attention(nn.Module):
    """Four heads of 16, from tokens of any width."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(inputs, WIDTH) for _ in range(3))
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        parts = (self.query(asking), self.key(tokens), self.value(tokens))
        heard = functional.scaled_dot_product_attention(
            *(part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        )
        return self.out(heard.transpose(1, 2).flatten(2))


class Encoder(nn.Module):
    """One block of the image branch. The first narrows the tokens, so only later ones add their input back."""

    def __init__(self, inputs: int, first: bool, feed_forward: bool) -> None:
        super().__init__()
        self.first, self.attention, self.norm = first, Attention(inputs), nn.LayerNorm(WIDTH, eps=1e-4)
        layers = [nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)] if feed_forward else []
        self.feed_forward = nn.Sequential(*layers)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        heard = self.attention(asking, tokens)
        heard = self.norm(heard if self.first else heard + asking)
        return heard + self.feed_forward(heard) if len(self.feed_forward) else heard


class ImageBranch(nn.Module):
    positions: Tensor

    def __init__(self, spec: GrtSpec) -> None:
        super().__init__()
        self.planes = spec.planes
        self.convolution = nn.Conv2d(spec.planes, spec.filters, 3, padding=1)
        self.patches = nn.Conv2d(spec.filters, spec.embedding, spec.patch, spec.patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, spec.embedding))
        angles = torch.arange((spec.image // spec.patch) ** 2 + 1)[:, None] * 1e4 ** -torch.arange(
            0, 1, 2 / spec.embedding
        )
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), persistent=False)
        self.blocks = nn.ModuleList(
            Encoder(WIDTH if k else spec.embedding, not k, spec.feed_forward) for k in range(spec.depth)
        )

    def forward(self, images: Tensor) -> Tensor:
        features = self.convolution(images[:, None].expand(-1, self.planes, -1, -1)).relu()
        patches = self.patches(features).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(images), -1, -1), patches], dim=1) + self.positions
        for k, block in enumerate(self.blocks):  # only the class token is read, so the last block asks for no other
            tokens = block(tokens[:, :1] if k == len(self.blocks) - 1 else tokens, tokens)
        return tokens[:, 0]


class Contours(nn.Module):
    """Finds tones, blows and swells wherever they lie in frequency, since another site's lie elsewhere.

    A second plane says where each bin is, for classes that differ only in pitch.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(2, width, (3, 5), (1, 2), (1, 2)), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(width, 2 * width, 3, 1, 1), nn.ReLU()),
        )

    def forward(self, levels: Tensor) -> Tensor:
        """[batch, frame, bin] to [batch, every other frame, 4 * width]."""
        places = torch.linspace(-1, 1, levels.shape[2], device=levels.device).expand_as(levels)
        found = self.layers(torch.stack([levels, places], dim=3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return torch.cat([found.max(dim=2).values, found.mean(dim=2)], dim=2)


class SequenceBranch(nn.Module):
    def __init__(self, spec: GrtSpec, length: int) -> None:
        super().__init__()
        self.hop = max(8, length // spec.frames) if spec.frames else 0
        self.size = min(length, max(32, 3 * self.hop))
        self.long = min(length, 16 * self.hop)
        self.fine = min(spec.fine, self.long // 2)
        bins = [self.size // 2 + 1] + [self.fine] * bool(self.fine) if spec.frames else [1]
        self.readers = nn.ModuleList(Contours(spec.contours) if spec.contours else nn.Identity() for _ in bins)
        self.gru = nn.GRU(4 * spec.contours * len(bins) or sum(bins), WIDTH, batch_first=True)

    def forward(self, traces: Tensor) -> Tensor:
        if not self.hop:
            return self.gru(traces[:, :, None])[1][0]
        powers = [self._spectra(traces, self.size)]
        if self.fine:
            margin = self.long - self.size
            longer = functional.pad(traces, (margin // 2, margin - margin // 2), "reflect")
            powers.append(self._spectra(longer, self.long)[:, :, : self.fine])
        frames = [read((power + 1e-3).log() / 3 + 1) for read, power in zip(self.readers, powers, strict=True)]
        return self.gru(torch.cat(frames, dim=2))[0].mean(dim=1)

    def _spectra(self, traces: Tensor, size: int) -> Tensor:
        frames = traces.unfold(1, size, self.hop) * torch.hann_window(size, device=traces.device)
        return torch.view_as_real(torch.fft.rfft(frames)).square().sum(dim=3) / size


class GRT(nn.Module):
    """Takes `traces[batch, time]` and `images[batch, (field, recurrence), size, size]`."""

    def __init__(self, spec: GrtSpec, length: int, classes: int) -> None:
        super().__init__()
        self.spec = spec
        self.branches = nn.ModuleDict(
            {name: SequenceBranch(spec, length) if name == "sequence" else ImageBranch(spec) for name in spec.branches}
        )
        if spec.fusion == "stack":
            self.attention = Attention(WIDTH)
        if spec.fusion == "weighted":
            self.shares = nn.Parameter(torch.zeros(len(spec.branches), 1))
        if spec.bilstm:
            self.bilstm = nn.LSTM(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * WIDTH if spec.bilstm else WIDTH, classes))

    def embed(self, traces: Tensor, images: Tensor) -> Tensor:
        inputs = {"sequence": traces, "gasf": images[:, 0], "recurrence": images[:, 1]}
        tokens = torch.stack([branch(inputs[name]) for name, branch in self.branches.items()], dim=1)
        if self.spec.fusion == "stack":
            tokens = tokens + self.attention(tokens, tokens)
        else:
            tokens = (tokens * self.shares.softmax(0) if self.spec.fusion == "weighted" else tokens).sum(
                dim=1, keepdim=True
            )
        return self.bilstm(tokens)[1][0].transpose(0, 1).flatten(1) if self.spec.bilstm else tokens.mean(dim=1)
