"""Labels for scans that have none, from a teacher that reads them off made tissue."""

import numpy as np
import pytest

from mskcad.datasets.spine_scans import Scan
from mskcad.datasets.spine_self_labels import label_with_model, sac_end
from mskcad.spine.labels import BODY, CANAL_OR_SAC, SAC

Y, X = np.indices((90, 70))
CANAL_YX = np.hypot(Y - 56, X - 35) < 11
# With pedicles that reach far beside the canal.
BODY_YX = (np.hypot(Y - 30, X - 35) < 20) & ~CANAL_YX | (np.abs(np.abs(X - 35) - 15) < 4) & (Y > 30) & (Y < 56)


def teacher(batch):
    """Like the network, it answers a mirrored image with mirrored labels."""
    plain = np.stack([~CANAL_YX & ~BODY_YX, CANAL_YX, 0 * Y, BODY_YX]).astype(np.float32)
    return np.stack([plain, plain[:, :, ::-1]])


def labelled(noise_hu):
    ct = np.select([np.hypot(Y - 56, X - 35) < 8, CANAL_YX, BODY_YX], [20, -80, 300], 40)
    ct = (ct + np.random.default_rng(0).normal(0, noise_hu, (6, *ct.shape))).astype(np.int16)
    return label_with_model(Scan("a", "native", ct, np.zeros(ct.shape, np.uint8), 2.5), teacher).labels_zyx


def test_a_quiet_scan_gets_a_sac_and_a_body_that_is_cut_across_the_pedicles():
    labels = labelled(15)[3]
    assert (labels == SAC).sum() == pytest.approx(np.pi * 64, rel=0.1)
    assert labels[30, 35] == BODY and not (labels[51:] == BODY).any()


def test_a_noisy_scan_teaches_no_sac():
    labels = labelled(70)
    assert (labels[:, 56, 35] == CANAL_OR_SAC).all() and not (labels == SAC).any()


@pytest.mark.parametrize(
    ("areas_mm2", "end"),
    [([0, 40, 60, 0, 0, 50, 120], 4), ([83, 197, 0, 0, 190], 0), ([0, 0, 150, 0, 190], 1), ([], 0)],
)
def test_the_sac_ends_above_roots_and_not_where_its_rule_failed(areas_mm2, end):
    assert sac_end(np.array(areas_mm2, int)) == end
