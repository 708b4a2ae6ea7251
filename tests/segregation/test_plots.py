"""Figures drawn on the caller's own axes."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from censusdp import segregation
from censusdp.core.errors import InputError
from censusdp.core.figures import new_figure
from censusdp.segregation.maps import colour_places

COMPARISON = pd.DataFrame({"index": ["D", "D", "H"], "true": [0.1, 0.2, 0.3], "private": 0.4})


def test_a_scatter_is_drawn_on_the_axes_given():
    figure = new_figure(6, 3)
    left, right = figure.subplots(1, 2)
    assert segregation.scatter(COMPARISON[:2], title="D", ax=right) is figure
    assert right.lines[0].get_xydata().tolist() == [[0.1, 0.4], [0.2, 0.4]]
    assert (right.get_title(), len(left.lines)) == ("D", 0)
    with pytest.raises(InputError, match="one panel, not 2"):
        segregation.scatter(COMPARISON, ax=left)


def test_a_map_is_drawn_on_the_axes_given():
    squares = [shapely.box(x, 0, x + 1, 1) for x in range(3)]
    figure = new_figure(6, 3)
    left, right = figure.subplots(1, 2)
    shapes = geopandas.GeoDataFrame(COMPARISON, geometry=squares)
    assert segregation.choropleth(shapes, "true", ax=left) is figure
    assert (len(left.collections[0].get_paths()), len(right.collections)) == (3, 0)


def test_stamped_dots_look_like_filled_ones():
    rng = np.random.default_rng(1)
    degrees = rng.uniform([-72, 41], [-71, 42], (3000, 2))
    figure = Figure(dpi=150)
    colour_places(axes := figure.add_subplot(), degrees, degrees[:, 0] + 71.5, "east")
    canvas, pictures = FigureCanvasAgg(figure), []
    assert axes.collections[0].get_rasterized()
    for is_stamped in (True, False):
        axes.collections[0].set_rasterized(is_stamped)
        canvas.draw()
        tiles = np.asarray(canvas.buffer_rgba(), float).reshape(12, 60, 16, 60, 4)
        pictures.append(tiles.mean(axis=(1, 3)))
    assert np.ptp(pictures[1]) > 50
    np.testing.assert_allclose(*pictures, atol=3)
