"""Roofline analysis: the machine's measured limits, and the profiles and pages built on them."""
