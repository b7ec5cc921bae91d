import pytest

import liangyi as ti
from liangyi.runtime.arch import is_extension_supported


@pytest.fixture
def start(metal):
    """Starts a program on the back end with this name, which must be there.

    With `types`, the test is skipped if they include f64 and the device lacks it.
    """

    def start(name, types=(), **options):
        if name == "metal":
            metal()
        arch = getattr(ti, name)
        ti.init(arch=arch, enable_fallback=False, offline_cache=False, **options)
        if "f64" in types and not is_extension_supported(arch, ti.extension.data64):
            pytest.skip("the device has no f64")

    return start
