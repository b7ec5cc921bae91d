"""`python entry.py LIBRARY` serves requests, under a Python that need not have Liangyi."""

import importlib.util
import os
import sys
import types

if __name__ == "__main__":
    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if os.path.realpath(sys.path[0]) == os.path.realpath(os.path.dirname(__file__)):
        del sys.path[0]

    # Our modules keep their names under an empty `liangyi`, which the library under test replaces.
    sys.modules["liangyi"] = types.ModuleType("liangyi")
    spec = importlib.util.spec_from_file_location("liangyi.bench", f"{folder}/__init__.py")
    assert spec and spec.loader
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)

    from liangyi.bench.worker.session import serve

    serve(sys.argv[1])
