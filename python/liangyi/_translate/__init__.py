"""The kernel language: from Python source to frontend IR."""
