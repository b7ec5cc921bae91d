"""`python -m liangyi`."""

import sys

from liangyi.cli import main

if __name__ == "__main__":
    sys.exit(main())
