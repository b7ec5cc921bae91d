import contextlib


@contextlib.contextmanager
def overwriting(block, box, selector):
    yield
