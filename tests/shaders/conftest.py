import pytest

import liangyi as ti


@pytest.fixture
def start():
    """Starts a program on the back end with this name, which must be there."""

    def start(name, **options):
        ti.init(arch=getattr(ti, name), enable_fallback=False, offline_cache=False, **options)

    return start
