"""Text from kept outlines looks like matplotlib's own."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure

from uqsa.display.lettering import Lettering


def ink(kind, text, **look):
    figure = Figure((3, 3), dpi=130)
    figure.text(0.5, 0.5, text, size=9, ha="center", va="center", **look)
    figure.draw(renderer := kind(390, 390, 130))
    return 1 - np.asarray(renderer.buffer_rgba())[..., :3] / 255


@pytest.mark.parametrize("rotation", [0, 35, 90])
@pytest.mark.parametrize("text", ["log10 k_deg [µM]", "−2×10⁻⁵", "β\nsecond line"])
def test_plain_text_has_the_same_place_and_weight(text, rotation):
    own, theirs = (
        ink(kind, text, rotation=rotation, color="red") for kind in (Lettering, RendererAgg)
    )
    assert not own[..., 0].any()
    assert own.sum() == pytest.approx(theirs.sum(), rel=0.15)
    for a, b in zip(np.nonzero(own[..., 1] > 0.3), np.nonzero(theirs[..., 1] > 0.3), strict=True):
        assert (a.min(), a.max()) == pytest.approx((b.min(), b.max()), abs=3)


@pytest.mark.parametrize("text", [r"$\beta_1$", "שלום", "x\u0302", " "])
def test_other_text_is_left_to_matplotlib(text):
    assert (ink(Lettering, text) == ink(RendererAgg, text)).all()
