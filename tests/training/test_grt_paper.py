"""The preset `grt-paper`, against the second paper's equations and tables."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import daswatch
from daswatch import signal
from daswatch.clips import Clip, ClipOptions
from daswatch.models.grt import GRT, PAPER_GRT, ImageBranch, PaperBlock
from daswatch.models.long_gru import last_state
from daswatch.training.clips.batches import Batches
from daswatch.training.fitting.loop import Loop

CLIPS = [Clip("", "", "", np.zeros((1, 9000)), 1000)]


def gradients(output, module):
    return torch.cat([one.flatten() for one in torch.autograd.grad(output.sin().sum(), list(module.parameters()))])


def test_the_preset_has_the_papers_17_mb():
    parameters = sum(one.numel() for one in GRT(PAPER_GRT, 2500, 3).parameters())
    assert parameters == 4_425_411 and 4 * parameters / 2**20 == pytest.approx(17, abs=0.2)


def test_its_input_is_denoised_by_kurtosis_and_its_recurrence_plot_is_equation_14():
    spec = ClipOptions("grt-paper").spec(CLIPS)
    times = np.arange(2500)
    window = np.sin(times / 9) * np.exp(-(times % 800) / 90) + np.random.default_rng(0).normal(0, 0.1, (1, 2500))
    traces, images = spec.inputs(window)
    clean = signal.denoise(window - window.mean(), "vmd-swttv", rule="kurtosis")[0]
    np.testing.assert_allclose(traces[0], clean / clean.std(), atol=1e-4)

    means = np.array([clean[k * 2500 // 229 : (k + 1) * 2500 // 229].mean() for k in range(229)])
    points = np.stack([means[:-2], means[1:-1], means[2:]], axis=1)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert np.mean(images[0, 1].numpy() != (distances < 0.1 * distances.max())) < 1e-4
    network = spec.network(3)
    assert images.shape == (1, 2, 227, 227) and network.head(network.embed(traces, images)).shape == (1, 3)


def test_a_block_is_equations_20_to_22():
    block = PaperBlock(feed_forward=True)
    x = torch.randn(2, 5, 64)
    first, _, second, norm = block.feed_forward
    x_prime = block.norm(block.attention(x, x)) + x
    torch.testing.assert_close(block(x, x), norm(second(first(x_prime).clamp(min=0))) + x_prime)


def test_the_branches_are_added_then_attended_to_then_read_by_the_bilstm():
    network = GRT(replace(PAPER_GRT, image=32), 50, 3).eval()
    traces = torch.randn(2, 50)
    images = torch.rand(2, 2, 32, 32)
    branches = network.branches
    total = (branches.sequence(traces) + branches.gasf(images[:, 0]) + branches.recurrence(images[:, 1]))[:, None]
    torch.testing.assert_close(network.embed(traces, images), network.bilstm(network.attention(total, total))[0][:, 0])
    assert (branches.gasf.read, branches.recurrence.read) == (0, 1)


def test_the_fast_patches_are_the_plain_layers():
    branch = ImageBranch(replace(PAPER_GRT, image=35, embedding=96)).double()
    images = torch.rand(3, 35, 35, dtype=torch.double)
    features = branch.convolution(images[:, None].expand(-1, 3, -1, -1)).relu()
    plain = branch.narrow(branch.patches(features).flatten(2).transpose(1, 2))
    fast = branch.patch_tokens(images)
    layers = nn.ModuleList([branch.convolution, branch.patches, branch.narrow])
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(fast, layers), gradients(plain, layers))


@pytest.mark.parametrize("update_bias", [0, 6], ids=["forgetful", "remembering"])
def test_the_long_gru_has_the_plain_ones_gradients(update_bias):
    gru = nn.GRU(1, 8, batch_first=True)
    with torch.no_grad():
        gru.bias_ih_l0[8:16] += update_bias
    steps = torch.randn(2, 350, 1)
    torch.testing.assert_close(
        gradients(last_state(gru, steps), gru), gradients(gru(steps)[1][0], gru), atol=1e-5, rtol=1e-4
    )


def test_it_trains_by_table_7_unless_told_otherwise():
    protocol = ClipOptions("grt-paper").protocol()
    schedule = protocol.schedule(6000)
    assert (protocol.batch, schedule.steps, schedule.learning_rate) == (50, 20 * 120, 1e-4)
    assert not (protocol.label_smoothing or protocol.augment or schedule.max_gradient_norm)
    loop = Loop(nn.Linear(2, 2), schedule, 0)
    assert [loop._pace(step) for step in (0, 239, 240, 480)] == pytest.approx([1, 1, 0.1, 0.01])

    options = ClipOptions("grt-paper", rule="power", epochs=3, batch=10, learning_rate=0.01, decay_epochs=0)
    schedule = options.protocol().schedule(95)
    assert (schedule.steps, schedule.learning_rate, schedule.drop_steps) == (30, 0.01, 0)
    assert options.spec(CLIPS).rule == "power"
    assert ClipOptions("grt-paper", steps=600).protocol().schedule(95).steps == 600


def test_an_epoch_without_augmentation_gives_each_clip_once_as_it_is():
    rng = np.random.default_rng(0)
    clips = rng.standard_normal((8, 1, 64))
    spec = replace(ClipOptions("cnn-dense").spec(CLIPS), length=64)
    batches = Batches(spec, [clips[:5], clips[5:]], None)
    traces, labels = map(np.concatenate, zip(*(batches.of_epoch(rng, 3, step, 0) for step in range(3)), strict=True))
    likeness = np.corrcoef(traces, clips[:, 0])[:8, 8:]
    assert sorted(likeness.argmax(axis=1)) == list(range(8)) and likeness.max(axis=1) == pytest.approx(1)
    assert labels.tolist() == (likeness.argmax(axis=1) >= 5).tolist()


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"steps": 5, "epochs": 5}, "not both"),
        ({"batch": 0}, "--batch"),
        ({"learning_rate": -1}, "--learning-rate"),
        ({"label_smoothing": 1}, "--label-smoothing"),
        ({"rule": "kurtosis"}, "needs --denoise"),
        ({"denoiser": "wiener", "rule": "kurtosis"}, "no rules"),
        ({"recurrence_dimension": 99}, "fit in 48"),
        ({"architecture": "cnn-dense", "depth": 2}, "only a GRT"),
        ({"epoch": 3}, "no option epoch"),
    ],
)
def test_a_wrong_option_is_refused_before_any_clip_is_read(options, told):
    with pytest.raises(daswatch.UsageError, match=told):
        daswatch.clips.train("nowhere", **options)
