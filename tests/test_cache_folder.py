"""The disk cache lies where each system's programs keep theirs."""

import sys

import pytest

from liangyi._base.files import cache_folder


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("linux", "/home/me/.cache/liangyi"),
        ("darwin", "/home/me/Library/Caches/liangyi"),
        ("win32", "/local/liangyi"),
    ],
)
def test_each_system_has_its_place_unless_one_is_chosen(monkeypatch, system, expected):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("LOCALAPPDATA", "/local")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        usual = cache_folder()
        patch.setenv("XDG_CACHE_HOME", "/chosen")
        chosen = cache_folder()
    assert (usual, chosen) == (expected, "/chosen/liangyi")
