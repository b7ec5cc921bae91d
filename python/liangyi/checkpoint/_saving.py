"""Saving, by one process or by several. Each writes its own members into one draft."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from liangyi._base import files, programs
from liangyi.ad._recording import paused
from liangyi.checkpoint import _archive, _values
from liangyi.checkpoint._contents import Contents
from liangyi.checkpoint._parts import Alone, Part, Session, claim_of
from liangyi.data.container import require_python_scope


def save(team: Alone, path: files.Path, given: Mapping[str, object]) -> None:
    require_python_scope("saving a checkpoint")
    session, random = Session(team.rank), programs.current().random_state
    arrays: dict[str, Any] = {}

    def sort_out() -> tuple[Contents, dict[str, Part], dict[str, Any]]:
        contents = contents_for(team, given)
        parts = {name: team.part_for(name, field) for name, field in contents.fields.items()}
        return contents, parts, _encoded(contents, session, arrays)

    contents, parts, values = team.together(sort_out)
    outline = {name: part.describe() for name, part in parts.items()}
    outlines, targets = zip(*team.share((outline, os.path.realpath(path))), strict=True)
    if any(other != outline for other in outlines):
        raise ValueError("every rank must save the same arrays, under the same names")
    team.gather(list(contents.fields.values()))

    with contextlib.ExitStack() as stack:
        stack.callback(setattr, programs.current(), "random_state", random)  # Launches count.
        stack.enter_context(paused())
        stack.enter_context(claim_of(list(contents.fields.values()), False))
        places = team.together(lambda: _places(contents, parts, session))
        rooms = team.share(_archive.room_for(session.members))

        def begin() -> str:
            return stack.enter_context(files.lasting_draft(targets[0])) if team.rank == 0 else ""

        draft, start = team.share(team.together(begin))[0], sum(rooms[: team.rank])
        written = team.together(lambda: _archive.write_members(draft, start, session.members))
        reports = team.share((places, *written))

        def commit() -> None:
            if team.rank > 0:
                return
            for name in parts:
                blocks = [block for each in reports for block in each[0][name].get("blocks", ())]
                arrays[name] = outline[name] | places[name] | {"blocks": blocks}
            index = {"values": values, "arrays": arrays, "random": random}
            entries = [entry for report in reports for entry in report[1]]
            _archive.write_index(draft, reports[-1][2], entries, index)
            files.publish_at_once(draft, targets[0])

        team.together(commit)


def contents_for(team: Alone, given: Mapping[str, object]) -> Contents:
    contents = Contents(given)
    if not team.takes_objects and contents.holders:
        raise TypeError(
            f"'{next(iter(contents.holders))}' may differ from rank to rank; give its fields and "
            "values one by one"
        )
    return contents


def _places(contents: Contents, parts: dict[str, Part], session: Session) -> dict[str, Any]:
    """A field that has several names is written once."""
    by_field: dict[int, Any] = {}
    for name, part in parts.items():
        if id(contents.fields[name]) not in by_field:
            by_field[id(contents.fields[name])] = part.save(name, session)
    return {name: by_field[id(field)] for name, field in contents.fields.items()}


def _encoded(contents: Contents, session: Session, arrays: dict[str, Any]) -> dict[str, Any]:
    """The values. Arrays within them are added to `arrays` and to the session."""
    values = {}
    for name, value in contents.values.items():
        kept: dict[str, np.ndarray] = {}

        def keep(array: np.ndarray, name: str = name, kept: Any = kept) -> str:
            key = f"{name}#{len(kept)}" if kept else name
            if key != name and (key in contents.values or key in contents.fields):
                raise ValueError(f"two things would have the name '{key}' in a checkpoint")
            kept[key] = array
            return key

        try:
            values[name] = _values.encode(value.item, keep)
        except _values.NotPlainError as error:
            if value.is_optional and not _holds_numbers(error.value):
                continue
            advice = "; convert it, or name it in its class's unsaved_attributes"
            raise TypeError(
                f"a checkpoint cannot hold the {type(error.value).__name__} in '{name}'"
                + advice * value.is_optional
            ) from None
        for key, array in kept.items() if session.rank == 0 else ():
            block = session.add_array(_archive.member_name(key), array)
            described = {"dtype": array.dtype.str, "shape": array.shape, "is_field": False}
            arrays[key] = described | {"blocks": [block]}
    return values


def _holds_numbers(item: object) -> bool:
    """Whether leaving it out would lose state: a tensor, a sparse matrix or an optimiser."""
    marks = ("__array__", "__dlpack__", "tocsr", "to_scipy", "state_dict")
    return any(hasattr(type(item), mark) for mark in marks)
