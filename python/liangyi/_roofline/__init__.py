"""Probe files, the roofs that follow from them, and the profiles and pages built on those."""
