"""The built-in plans, a file each. The same source runs on Taichi and Quadrants."""
