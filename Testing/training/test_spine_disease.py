import numpy as np
import pytest
import torch
from pydicom.data import get_testdata_file

from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_slices import at_one_mm
from mskcad.images.reading import read_ct
from mskcad.models.folder import load_model
from mskcad.spine.labels import BODY, CANAL, CANAL_OR_SAC, SAC
from mskcad.spine.pipeline import SpinePipeline
from mskcad.training.saving import load_network
from mskcad.training.sources import Batch
from mskcad.training.spine_disease import paint_disease
from mskcad.training.spine_starter import centre_canal_area
from mskcad.training.spine_variety import vary_patient, vary_scanner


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
    batches = [vary_scanner(healthy(4)) for _ in range(20)]
    assert {batch.images.shape[-1] for batch in batches} == {96, 112}
    assert all(batch.images[:, 0][batch.labels == BODY].mean() > 285 for batch in batches)


def test_some_scans_get_a_low_dose_and_most_do_not():
    torch.manual_seed(0)
    noise_hu = vary_scanner(healthy(100)).images[:, 0, :, :15].std((1, 2))
    assert 10 < (noise_hu > 20).sum() < 35 and (noise_hu < 1).sum() > 60


def test_marrow_turns_fatty_also_in_bone_without_a_label():
    torch.manual_seed(0)
    batch = healthy(100)
    batch.labels[batch.labels == BODY] = 0
    images = vary_patient(batch).images[:, 0]
    fatty = images[:, 30:50, 46:66].flatten(1).median(1).values < 120
    assert 4 < fatty.sum() < 25
    assert images[fatty, 21, 56].median() > 250, "the cortex stays"


def test_centring_undoes_a_bias_in_the_canals_area():
    model = load_model(None, "spine")
    ct = at_one_mm(read_ct(get_testdata_file("CT_small.dcm")))
    canal = np.isin(SpinePipeline(model, "cpu").segment(ct).labels.array_kji, (CANAL, SAC))
    scan = Scan("one", "verse", ct.array_kji, canal * np.uint8(CANAL_OR_SAC), 1.0, rings=(0,))
    network = load_network(model)
    with torch.no_grad():
        network.fuse.bias[[CANAL, SAC]] -= 2
    assert centre_canal_area(network, [scan], (112, 112)) == pytest.approx(2, abs=0.7)
    assert centre_canal_area(network, [scan], (112, 112)) == pytest.approx(0, abs=0.01)
