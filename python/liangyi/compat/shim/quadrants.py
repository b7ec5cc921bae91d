"""Makes `import quadrants` give Liangyi in any process that has this folder on its path."""

import sys

from liangyi.compat import install

del sys.modules[__name__]
install()
import quadrants  # type: ignore[import-not-found]  # noqa: E402, F401 (now our finder answers)
