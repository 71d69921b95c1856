"""The GRT-Transformer: a GRU on the trace, and attention over its angular field and its recurrence plot.

Equation and table numbers are those of the second paper.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from daswatch.errors import UsageError
from daswatch.models.long_gru import last_state

WIDTH = 64  # of the attention, the GRU and the BiLSTM (table 6)
HEADS = 4  # table 6
NORM_EPSILON = 1e-4  # table 6
DROPOUT = 0.1  # table 7
MAX_DEPTH = 24  # the deepest common vision transformer
POWER_FLOOR = 1e-3  # 30 dB under a trace's mean power, so that the depth of a silence does not matter
CACHED_VALUES = 2_000_000  # of the convolution's output at a time: 8 MB, which a CPU's cache holds
BRANCHES = ("sequence", "gasf", "recurrence")
FUSIONS = ("stack", "weighted", "sum", "sum-attention")


@dataclass(frozen=True)
class GrtSpec:
    """The layout of a GRT-Transformer, and of the images that it reads."""

    image: int = 48  # pixels a side
    patch: int = 8  # pixels a side
    planes: int = 1  # copies of each image, as the colours of a picture
    filters: int = 8  # of the convolution before the patches
    embedding: int = 64  # values for each patch
    frames: int = 64  # short spectra that the GRU reads; with 0 it reads every sample
    fine: int = 0  # lowest bins of a second spectrum, long enough to tell an engine's harmonics from a rumble
    contours: int = 0  # filters whose answers to each spectrogram the GRU reads in place of its bins
    depth: int = 1  # attention blocks in each image branch
    feed_forward: bool = False
    fusion: str = "stack"
    bilstm: bool = True
    branches: tuple[str, ...] = BRANCHES
    paper_blocks: bool = False  # whether the image branches follow equations 20 to 22
    recurrence_dimension: int = 1  # m in equation 13
    recurrence_delay: int = 1  # tau in equation 13, in pixels
    recurrence_threshold: float | None = None  # epsilon in equation 14, as a share of the greatest distance

    def __post_init__(self) -> None:
        if self.fusion not in FUSIONS:
            raise UsageError(f"--fusion must be one of {', '.join(FUSIONS)}, not {self.fusion!r}")
        if not 1 <= self.depth <= MAX_DEPTH:
            raise UsageError(f"--depth must be 1 to {MAX_DEPTH}, not {self.depth}")
        if not self.branches or not set(self.branches) <= set(BRANCHES):
            raise UsageError(f"--branch must be among {', '.join(BRANCHES)}")
        if not 4 <= self.patch <= self.image:
            raise UsageError(f"--patch must be 4 to {self.image} pixels, not {self.patch}")
        if not 2 <= self.embedding <= 2048 or self.embedding % 2:
            raise UsageError(f"--embedding must be an even number from 2 to 2048, not {self.embedding}")
        if min(self.recurrence_dimension, self.recurrence_delay) < 1 or self.recurrence_span > self.image:
            raise UsageError(
                f"--recurrence-dimension and --recurrence-delay must be 1 or more, and fit in {self.image} pixels"
            )
        if self.recurrence_threshold is not None and not 0 < self.recurrence_threshold < 1:
            raise UsageError("--recurrence-threshold must be under 1 and above 0; or 0, to show the distances")

    @property
    def recurrence_span(self) -> int:
        """How many values lie between the first and the last coordinate of an embedded point."""
        return (self.recurrence_dimension - 1) * self.recurrence_delay


# The cards of older models lack these fields, and those models must keep their hashes.
LATER_FIELDS = ("contours", "paper_blocks", "recurrence_dimension", "recurrence_delay", "recurrence_threshold")

COMPACT_GRT = GrtSpec(fine=96, contours=16)
PAPER_GRT = GrtSpec(
    image=227,
    planes=3,
    filters=16,
    # These two give the paper's 17 MB and 0.95 G operations. Table 6's 8 and 64 would give 1 MB.
    patch=16,
    embedding=512,
    frames=0,
    feed_forward=True,
    fusion="sum-attention",
    paper_blocks=True,
    # The paper gives no values. Three dimensions and a tenth of the greatest distance are customary.
    recurrence_dimension=3,
    recurrence_threshold=0.1,
)


def sinusoidal_positions(tokens: int, width: int) -> Tensor:
    """Give equation 17's code for each place, as [token, width]."""
    angles = torch.arange(tokens)[:, None] * 1e4 ** -torch.arange(0, 1, 2 / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class Attention(nn.Module):
    """Equations 18 and 19, from tokens of any width. Both arguments are [batch, token, width]."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.query = nn.Linear(inputs, WIDTH)
        self.key = nn.Linear(inputs, WIDTH)
        self.value = nn.Linear(inputs, WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        parts = (self.query(asking), self.key(tokens), self.value(tokens))
        by_head = [part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts]
        attended = functional.scaled_dot_product_attention(*by_head)
        return self.out(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """One block of our image branch. The first narrows the tokens, so only later ones add their input back."""

    def __init__(self, inputs: int, first: bool, feed_forward: bool) -> None:
        super().__init__()
        self.first = first
        self.attention = Attention(inputs)
        self.norm = nn.LayerNorm(WIDTH, eps=NORM_EPSILON)
        self.feed_forward = _feed_forward(nn.GELU()) if feed_forward else None

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        attended = self.attention(asking, tokens)
        out = self.norm(attended if self.first else attended + asking)
        return out + self.feed_forward(out) if self.feed_forward else out


class PaperBlock(nn.Module):
    """Equations 20 to 22: each layer's output is normalised, and then its input is added."""

    def __init__(self, feed_forward: bool) -> None:
        super().__init__()
        self.attention = Attention(WIDTH)
        self.norm = nn.LayerNorm(WIDTH, eps=NORM_EPSILON)
        self.feed_forward = None
        if feed_forward:
            self.feed_forward = _feed_forward(nn.ReLU()).append(nn.LayerNorm(WIDTH, eps=NORM_EPSILON))

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        out = self.norm(self.attention(asking, tokens)) + asking
        return self.feed_forward(out) + out if self.feed_forward else out


def _feed_forward(activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), activation, nn.Linear(2 * WIDTH, WIDTH))


class ImageBranch(nn.Module):
    """Reads `images[batch, size, size]`, and gives the token numbered `read`, as [batch, WIDTH]."""

    positions: Tensor

    def __init__(self, spec: GrtSpec, read: int = 0) -> None:
        super().__init__()
        self.read = read
        self.patch = spec.patch
        self.convolution = nn.Conv2d(spec.planes, spec.filters, 3, padding=1)
        self.patches = nn.Conv2d(spec.filters, spec.embedding, spec.patch, spec.patch)
        # Equation 21 adds the tokens to the attention's output, so they must be as narrow.
        width = WIDTH if spec.paper_blocks else spec.embedding
        self.narrow = nn.Linear(spec.embedding, width) if width != spec.embedding else None
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        positions = sinusoidal_positions((spec.image // spec.patch) ** 2 + 1, width)
        self.register_buffer("positions", positions, persistent=False)
        if spec.paper_blocks:
            self.blocks = nn.ModuleList(PaperBlock(spec.feed_forward) for _ in range(spec.depth))
        else:
            self.blocks = nn.ModuleList(
                Block(WIDTH if k else width, k == 0, spec.feed_forward) for k in range(spec.depth)
            )

    def forward(self, images: Tensor) -> Tensor:
        class_tokens = self.class_token.expand(images.shape[0], -1, -1)
        tokens = torch.cat([class_tokens, self.patch_tokens(images)], dim=1) + self.positions
        *earlier, last = self.blocks
        for block in earlier:
            tokens = block(tokens, tokens)
        return last(tokens[:, self.read : self.read + 1], tokens)[:, 0]  # no other token's output is needed

    def patch_tokens(self, images: Tensor) -> Tensor:
        """Give `narrow(patches(relu(convolution(planes))))`, as [batch, patch, width], with far less arithmetic.

        The planes are all alike, so their kernels are summed. No activation lies between the patch embedding and the
        narrowing, so their weights are multiplied before they meet the images.
        """
        kernels = self.convolution.weight.sum(dim=1, keepdim=True)
        weight = self.patches.weight
        bias = self.patches.bias
        if self.narrow:
            weight = torch.tensordot(self.narrow.weight, weight, dims=1)
            bias = self.narrow(bias)
        if not images.is_cpu or torch.compiler.is_exporting():
            features = functional.conv2d(images[:, None], kernels, self.convolution.bias, padding=1).relu_()
            return functional.conv2d(features, weight, bias, self.patch).flatten(2).transpose(1, 2)

        # A CPU is about four times as fast on a few images at a time, cut into patches that each have their border.
        kernels = kernels.to(memory_format=torch.channels_last)  # and so the features will be, as the matrix wants
        matrix = weight.permute(0, 2, 3, 1).flatten(1)
        side = self.patch + 2
        tokens = []
        for part in images.split(max(1, CACHED_VALUES // (images.shape[1] ** 2 * len(kernels)))):
            patches = functional.pad(part, (1, 1, 1, 1)).unfold(1, side, self.patch).unfold(2, side, self.patch)
            features = functional.conv2d(patches.reshape(-1, 1, side, side), kernels, self.convolution.bias).relu_()
            tokens.append(functional.linear(features.permute(0, 2, 3, 1).flatten(1), matrix, bias))
        return torch.cat(tokens).unflatten(0, (len(images), -1))


class Contours(nn.Module):
    """Finds tones, blows and swells wherever they lie in frequency, since another site's lie elsewhere.

    A second plane says where each bin is, for classes that differ only in pitch.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, width, kernel_size=(3, 5), stride=(1, 2), padding=(1, 2)),
            nn.ReLU(),
            nn.Conv2d(width, width, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, kernel_size=3, padding=1),
            nn.ReLU(),
        )

    def forward(self, levels: Tensor) -> Tensor:
        """Take [batch, frame, bin] to [batch, every other frame, 4 * width]."""
        places = torch.linspace(-1, 1, levels.shape[2], device=levels.device).expand_as(levels)
        found = self.layers(torch.stack([levels, places], dim=3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return torch.cat([found.max(dim=2).values, found.mean(dim=2)], dim=2)


class SequenceBranch(nn.Module):
    """A GRU that reads `traces[batch, time]` sample by sample, as in the paper, or as frames of two spectrograms."""

    def __init__(self, spec: GrtSpec, length: int) -> None:
        super().__init__()
        # In samples: the step between frames, and the lengths of the short and the long spectra.
        self.hop = max(8, length // spec.frames) if spec.frames else 0
        self.short = min(length, max(32, 3 * self.hop))
        self.long = min(length, 16 * self.hop)
        self.fine = min(spec.fine, self.long // 2)
        bins = [self.short // 2 + 1 if spec.frames else 1]
        if self.fine:
            bins.append(self.fine)
        self.readers = nn.ModuleList(Contours(spec.contours) if spec.contours else nn.Identity() for _ in bins)
        inputs = 4 * spec.contours * len(bins) if spec.contours else sum(bins)
        self.gru = nn.GRU(inputs, WIDTH, batch_first=True)

    def forward(self, traces: Tensor) -> Tensor:
        if not self.hop:
            return last_state(self.gru, traces[:, :, None])
        powers = [self._spectra(traces, self.short)]
        if self.fine:
            margin = self.long - self.short
            longer = functional.pad(traces, (margin // 2, margin - margin // 2), "reflect")
            powers.append(self._spectra(longer, self.long)[:, :, : self.fine])
        levels = [(power + POWER_FLOOR).log() / 3 + 1 for power in powers]  # from about -1 to 2
        frames = [read(level) for read, level in zip(self.readers, levels, strict=True)]
        return self.gru(torch.cat(frames, dim=2))[0].mean(dim=1)

    def _spectra(self, traces: Tensor, size: int) -> Tensor:
        frames = traces.unfold(1, size, self.hop) * torch.hann_window(size, device=traces.device)
        return torch.view_as_real(torch.fft.rfft(frames)).square().sum(dim=3) / size


class GRT(nn.Module):
    """The whole network. `embed` gives its last hidden layer, and `head` takes that to a logit for each class."""

    def __init__(self, spec: GrtSpec, length: int, classes: int) -> None:
        super().__init__()
        self.spec = spec
        self.branches = nn.ModuleDict()
        for name in spec.branches:
            if name == "sequence":
                self.branches[name] = SequenceBranch(spec, length)
            else:  # table 6 reads the second token of the recurrence plot's branch
                self.branches[name] = ImageBranch(spec, read=int(spec.paper_blocks and name == "recurrence"))
        if spec.fusion in ("stack", "sum-attention"):
            self.attention = Attention(WIDTH)
        if spec.fusion == "weighted":
            self.shares = nn.Parameter(torch.zeros(len(spec.branches), 1))
        if spec.bilstm:
            self.bilstm = nn.LSTM(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH if spec.bilstm else WIDTH, classes))

    def embed(self, traces: Tensor, images: Tensor) -> Tensor:
        """Take `traces[batch, time]` and `images[batch, (field, recurrence), size, size]` to [batch, feature]."""
        inputs = {"sequence": traces, "gasf": images[:, 0], "recurrence": images[:, 1]}
        tokens = self._fuse(torch.stack([branch(inputs[name]) for name, branch in self.branches.items()], dim=1))
        if not self.spec.bilstm:
            return tokens.mean(dim=1)
        last_states = self.bilstm(tokens)[1][0]
        return last_states.transpose(0, 1).flatten(1)

    def _fuse(self, tokens: Tensor) -> Tensor:
        """Take [batch, branch, WIDTH] to the steps that the BiLSTM reads."""
        if self.spec.fusion == "stack":
            return tokens + self.attention(tokens, tokens)
        if self.spec.fusion == "weighted":
            tokens = tokens * self.shares.softmax(0)
        total = tokens.sum(dim=1, keepdim=True)
        return self.attention(total, total) if self.spec.fusion == "sum-attention" else total
