"""Drawing in data coordinates."""

import numpy as np
import pytest
from PIL import Image

from mskcad.images.drawing import CYAN, Axis, Panel, Plot, side_by_side, stacked


def cyan_yx(canvas):
    return np.argwhere((np.asarray(canvas.image) == CYAN).all(axis=-1))


def test_an_outline_and_a_point_land_on_their_pixels_in_a_stretched_panel():
    mask = np.zeros((10, 20), bool)
    mask[2:5, 6:11] = True
    outlined, dotted = (Panel(mask * 255, size_xy=(100, 90)) for _ in range(2))
    outlined.outline(mask, CYAN)
    dotted.dot((8, 3), CYAN)
    assert [*cyan_yx(outlined).min(axis=0), *cyan_yx(outlined).max(axis=0)] == [18, 30, 44, 54]
    assert cyan_yx(dotted).mean(axis=0) == pytest.approx((31, 42))


def test_a_plot_rises_upwards_and_leaves_a_gap_for_unknown_values():
    plot = Plot(Axis(0, 4, ticks=False), Axis(0, 2, ticks=False), size_xy=(100, 100), margins=(10, 10, 10, 10))
    plot.line([(0, 0.5), (1, 0.5), (2, np.nan), (3, 2), (4, 2)], CYAN)
    assert {tuple(each) for each in cyan_yx(plot)} == {(70, x) for x in range(10, 31)} | {
        (10, x) for x in range(70, 91)
    }


@pytest.mark.parametrize(
    ("axis", "ticks"), [(Axis(0, 330), [0, 100, 200, 300]), (Axis(7, 1), range(1, 8)), (Axis(2, 2), [])]
)
def test_ticks_are_round_numbers(axis, ticks):
    assert axis.tick_values().tolist() == list(ticks)


def test_joined_pictures_keep_their_sizes():
    images = [Image.new("RGB", (10, 30)), Image.new("RGB", (20, 5))]
    assert side_by_side(images, gap=2, margin=1).size == (34, 32)
    assert stacked(images, gap=2).size == (20, 37)
