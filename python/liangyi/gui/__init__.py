"""`ti.GUI`: a window with a canvas that is drawn in software."""

from liangyi.gui.window import GUI

__all__ = ["GUI"]
