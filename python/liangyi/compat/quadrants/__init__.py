"""What programs written for Quadrants, a fork of Taichi, use beyond Taichi's language."""
