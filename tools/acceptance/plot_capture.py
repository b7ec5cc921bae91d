"""A Matplotlib back end whose `show` saves the figure, for the examples that plot."""

import os
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas

__all__ = ["FigureCanvas", "show"]


def show(*arguments: Any, **options: Any) -> None:
    from matplotlib import pyplot

    pyplot.savefig(os.environ["ACCEPTANCE_PLOT"])
