"""Programs as an ordinary user would write them. The same source runs on Taichi and Quadrants."""
