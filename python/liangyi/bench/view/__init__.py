"""The interactive page of `liangyi bench view`."""
