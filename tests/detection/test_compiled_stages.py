import numpy as np
import pytest
import torch

from daswatch.detection import compiled_stages, state
from daswatch.detection.compiled_stages import CompiledStages
from daswatch.models.dense import DenseSSLAE
from daswatch.models.layers import LayerSpec, RhythmSpec


def odd_network(rng):
    """Its widths, bins and outputs seldom fill whole vectors."""
    envelopes = int(rng.integers(1, 4))
    width = int(rng.integers(3, 40))
    encoder = (
        LayerSpec(int(rng.integers(4, 20)), (4, 3), stride=2),
        LayerSpec(width + 2 * envelopes, (3, 1), stride=2, relayed=envelopes),
    )
    classifier = (
        RhythmSpec(envelopes, samples=2, rows=int(rng.integers(3, 9)), bins=int(rng.integers(2, 20))),
        LayerSpec(width, (2, 3), dilation=(int(rng.integers(1, 5)), int(rng.integers(1, 4)))),
        LayerSpec(int(rng.integers(1, 35)), (1, 1)),
    )
    network = DenseSSLAE(int(rng.integers(1, 6)), int(rng.integers(1, 20)), encoder, classifier)
    for weights in network.parameters():
        weights += 0.05 * torch.from_numpy(rng.standard_normal(weights.shape, np.float32))
    return network


@torch.no_grad()
@pytest.mark.parametrize("seed", range(20))
def test_any_network_gives_pytorchs_logits_however_its_rows_are_cut_shared_out_and_saved(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    network = odd_network(rng)
    cells = network.window[1] + int(rng.integers(0, 130))
    levels = torch.from_numpy(rng.normal(3, 6, (150, cells, network.bands + 1)).astype(np.float32))
    monkeypatch.setattr(compiled_stages, "THREAD_MULTIPLICATIONS", 1 if seed % 2 else 10**12)
    stages = CompiledStages(network.stages(), cells, network.bands + 1)
    parts = []
    for rows in levels.tensor_split(sorted(rng.integers(1, 150, 12).tolist())):
        stages.add(rows)
        parts.append(stages.run())
        if rng.random() < 0.3:
            restored = CompiledStages(network.stages(), cells, network.bands + 1)
            state.copy(stages.carries, restored.carries)
            stages = restored
    wanted = network(levels[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
    torch.testing.assert_close(torch.cat([part for part in parts if part is not None]), wanted, rtol=1e-4, atol=1e-4)
