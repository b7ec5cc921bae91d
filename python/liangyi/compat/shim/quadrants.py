"""Makes `import quadrants` give Liangyi in any process that has this folder on its path."""

import sys

from liangyi.compat import install

del sys.modules[__name__]
install()
import quadrants  # noqa: E402, F401 (now the installed finder answers)
