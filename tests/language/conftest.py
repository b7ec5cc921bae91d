import pytest

import liangyi as ti


@pytest.fixture(autouse=True)
def _program():
    ti.init(arch=ti.cpu, offline_cache=False)
