"""Loading, in two passes: the first checks all and changes nothing, and the second cannot fail."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError
from liangyi._base.files import Path
from liangyi.checkpoint import _sparse, _values
from liangyi.checkpoint._contents import Contents, assign, is_object
from liangyi.checkpoint._parts import Alone, Session, Step, claim_of
from liangyi.checkpoint._reader import Reader, box_of, opened
from liangyi.checkpoint._saving import contents_for
from liangyi.data.container import require_python_scope


def load(team: Alone, path: Path, targets: Mapping[str, object]) -> dict[str, Any]:
    require_python_scope("loading a checkpoint")
    program, session = programs.current(), Session(team.rank)

    def prepare() -> tuple[Reader, Contents, list[Step], dict[str, Any]]:
        if _core.has_own_recorder():
            raise TaichiRuntimeError("a checkpoint cannot be loaded while derivatives are taken")
        contents = contents_for(team, targets)
        if name := next((name for name in targets if name in contents.values), None):
            raise TypeError(
                f"load fills fields, ndarrays and objects, and returns all else, but '{name}' is "
                f"a {type(targets[name]).__name__}"
            )
        reader = stack.enter_context(opened(path))
        steps = _prepare_fields(team, reader, contents, session)
        values = _plain_values(reader)
        return reader, contents, steps + _prepare_values(reader, contents, values), values

    with contextlib.ExitStack() as stack:
        reader, contents, steps, values = team.together(prepare)
        team.gather(list(contents.fields.values()))
        with claim_of(list(contents.fields.values()), True):
            for step in *session.before, *steps, *session.after:
                step()
    if reader.random is not None:
        program.random_state = reader.random
    return values


def read(path: Path) -> dict[str, Any]:
    with opened(path) as reader:
        fields = (name for name, entry in reader.arrays.items() if entry["is_field"])
        return _plain_values(reader) | {name: _whole(reader, name) for name in fields}


def _prepare_fields(
    team: Alone, reader: Reader, contents: Contents, session: Session
) -> list[Step]:
    saved = [name for name, entry in reader.arrays.items() if entry["is_field"]]
    for name in saved:
        if name not in contents.fields and (owner := _holder_of(name, contents)) is not None:
            reader.refuse(f"has a field '{name}', which '{owner}' lacks")
    for name, field in contents.fields.items():
        if name not in reader.arrays:
            reader.refuse(f"has no array '{name}', only {list(reader.arrays)}")
        team.make_room(name, field, reader.arrays[name])

    steps: list[Step] = []
    first_names: dict[int, str] = {}
    for name, field in contents.fields.items():
        part, first = team.part_for(name, field), first_names.setdefault(id(field), name)
        _require_match(reader, name, part.describe())
        if first == name:
            steps.append(part.prepare(name, reader, session))
        elif reader.arrays[first]["blocks"] != reader.arrays[name]["blocks"]:
            reader.refuse(f"has two fields for '{first}' and '{name}', which here are one")
    for name, sharers, loaded in session.sharers.values():
        if len(loaded) < sharers:
            reader.refuse(f"cannot fill '{name}' without the fields that share its exponent")
    return steps


def _require_match(reader: Reader, name: str, own: dict[str, Any]) -> None:
    entry = reader.arrays[name]
    saved, wanted = (
        f"{dtype.name} of the shape {tuple(each['shape'])}"
        for dtype, each in ((reader.dtype_of(name), entry), (np.dtype(own["dtype"]), own))
    )
    if saved != wanted:
        reader.refuse(f"has '{name}' as {saved}, but the field holds {wanted}")
    offsets = entry.get("offset"), own.get("offset")
    if None not in offsets and offsets[0] != offsets[1] and any(offsets[0] + offsets[1]):
        reader.refuse(
            "has '{}' at the offset {}, but the field starts at {}".format(name, *offsets)
        )
    for key, spell in ("levels", _sparse.spell), ("encodings", _spell_encodings):
        if (saved := entry.get(key, [])) != (wanted := own.get(key, [])):
            reader.refuse(f"has '{name}' as {spell(saved)}, but the field is {spell(wanted)}")


def _spell_encodings(encodings: list[str]) -> str:
    return ", ".join(encodings) or "not quantised"


def _plain_values(reader: Reader) -> dict[str, Any]:
    fetch = functools.partial(_whole, reader)
    if reader.format < 3:
        plain = (name for name, entry in reader.arrays.items() if not entry["is_field"])
        return reader.values | {name: fetch(name) for name in plain}
    with reader.checking("a value"):
        return {name: _values.decode(data, fetch) for name, data in reader.values.items()}


def _prepare_values(reader: Reader, contents: Contents, values: dict[str, Any]) -> list[Step]:
    """Takes out of `values` those that go into objects."""
    steps: list[Step] = []
    for name in list(values):
        owner, _, key = name.rpartition(".")
        holder, old = contents.holders.get(owner), contents.values.get(name)
        if name in contents.holders or name in contents.fields:
            reader.refuse(f"has a plain value for '{name}', which here holds more")
        if old is not None and old.replace is not None:
            try:
                make = _values.merge(old.item, values.pop(name))
            except (TypeError, ValueError) as error:
                reader.refuse(f"has a value for '{name}' that does not fit: {error}")
            steps.append(functools.partial(_put, old.replace, make))
        elif old is None and (is_object(holder) or _has_names_as_keys(holder)):
            steps.append(functools.partial(assign, holder, key, values.pop(name)))
        elif old is None and (outer := _holder_of(name, contents)) is not None:
            reader.refuse(f"has a value '{name}', for which '{outer}' has no place")
    return steps


def _has_names_as_keys(holder: object) -> bool:
    return isinstance(holder, dict) and all(isinstance(key, str) for key in holder)


def _put(replace: Callable[[Any], None], make: Callable[[], Any]) -> None:
    replace(make())


def _holder_of(name: str, contents: Contents) -> str | None:
    return next((each for each in reversed(contents.holders) if name.startswith(f"{each}.")), None)


def _whole(reader: Reader, name: str) -> np.ndarray:
    entry = reader.arrays[name]
    if not entry.get("levels"):
        return reader.part(name, box_of(entry["shape"]))
    states = [reader.block(name, block, np.dtype("<i4")) for block in entry["states"]]
    values = reader.block(name, entry["blocks"][0], reader.dtype_of(name))
    whole, done = np.zeros(entry["shape"], values.dtype), 0
    shape = entry["shape"][: len(entry["offset"])]
    for piece in _sparse.stored_cells(entry["levels"], states, shape).pieces():
        whole[tuple(piece.coordinates(np.arange(piece.count)).T)] = values[
            done : done + piece.count
        ]
        done += piece.count
    return whole
