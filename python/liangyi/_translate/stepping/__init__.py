"""Shows an interpreted kernel to Python's debugger, as frames of the user's own functions."""
