import pytest

import liangyi as ti


@pytest.fixture(autouse=True)
def _no_display(monkeypatch):
    """Keeps windows off the desktop of whoever runs the tests."""
    for name in ("DISPLAY", "LIANGYI_DISPLAY", "LIANGYI_FRAMES", "LIANGYI_RECORD"):
        monkeypatch.delenv(name, raising=False)
    ti.init(arch=ti.cpu)
