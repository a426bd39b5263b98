import torch

from mskcad.spine.labels import BODY, CANAL, SAC
from mskcad.training.sources import Batch
from mskcad.training.spine_disease import paint_disease, vary_field


def healthy(count):
    y, x = torch.meshgrid(torch.arange(112), torch.arange(112), indexing="ij")
    labels = torch.zeros(112, 112, dtype=torch.uint8)
    for label, centre_y, radius in ((BODY, 40, 20), (CANAL, 72, 11), (SAC, 72, 8)):
        labels[(y - centre_y) ** 2 + (x - 56) ** 2 < radius**2] = label
    image = torch.tensor([40.0, -80, 15, 300])[labels.long()]
    return Batch(image.repeat(count, 1, 1, 1), labels.repeat(count, 1, 1))


def test_painting_narrows_some_sacs_and_their_labels_follow():
    torch.manual_seed(0)
    painted = paint_disease(healthy(100))
    sac = painted.labels == SAC
    left = sac.sum((1, 2)) / (healthy(1).labels == SAC).sum()
    assert 15 < (left < 0.6).sum() < 60
    assert (left == 1).sum() > 20
    assert left.max() <= 1
    # Disc and ligament are painted at 65 HU or more, so a label that kept them would show here.
    assert (painted.images[:, 0][sac] > 60).float().mean() < 0.12


def test_crops_of_other_sizes_keep_labels_on_their_tissue():
    torch.manual_seed(0)
    batches = [vary_field(healthy(4)) for _ in range(20)]
    assert {batch.images.shape[-1] for batch in batches} == {96, 112}
    assert all(batch.images[:, 0][batch.labels == BODY].mean() > 285 for batch in batches)
