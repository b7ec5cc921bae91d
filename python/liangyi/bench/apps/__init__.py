"""Whole programs, timed on Liangyi and its peers side by side."""
