"""The kernel language: from a Python function to frontend IR."""
