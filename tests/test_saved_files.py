"""A file that was cut short or saved again is read as it was, or is refused by its name."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from liangyi._roofline import probe_file
from liangyi.bench.apps import record
from liangyi.bench.errors import BenchError
from liangyi.bench.results import reading
from liangyi.distributed import CheckpointError, Grid, read_checkpoint


def probe(path):
    document = runpy.run_path(Path(__file__).parent / "probe/made_up.py")["document"]()
    path.write_text(json.dumps(document | {"results": document["results"][:2]}, indent=1) + "\n")
    return lambda: vars(probe_file.load(path))


def applications(path):
    libraries = {"liangyi": record.Measurement(samples={"run": [0.5, 1234.5]})}
    apps = {"julia": record.AppResult("A Julia set", "core", "run", libraries)}
    record.Record("abc", "today", {"cpu": "café"}, {}, {"liangyi": "1"}, apps=apps).save(path)
    return lambda: record.load(path)


def microbenchmarks(path):
    items = {"dtype": ["f32"], "dsize": ["16KB"], "metrics": ["end2end_time_ms"]}
    cases = {"fill_f32": {"tags": ["f32", "16KB", "end2end_time_ms"], "result": 1234.5}}
    plans = {"fill": {"items": items, "results": cases}}
    path.write_text(json.dumps({"microbenchmarks": {"x64": plans}}, indent=1) + "\n")
    return lambda: reading.read(path)


def checkpoint(path):
    ti.init(arch=ti.cpu)
    grid = Grid(5)
    x = grid.field(ti.i32)
    x.fill(7)
    grid.save(path, x=x, times=np.arange(3.0), step=12)
    return lambda: {key: np.asarray(each).tolist() for key, each in read_checkpoint(path).items()}


JSON_FILES = [probe, applications, microbenchmarks]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.file"


def count_refusals(path, read, contents):
    expected, refused = read(), 0
    for content in contents:
        path.unlink()  # Some file systems flush a file that is overwritten.
        path.write_bytes(content)
        try:
            assert read() == expected, content
        except (probe_file.ProbeError, BenchError, CheckpointError) as error:
            assert path.name in str(error)
            refused += 1
    return refused


@pytest.mark.parametrize("write", [*JSON_FILES, checkpoint])
def test_cut_short_at_every_length(write, path):
    read = write(path)
    whole = path.read_bytes()
    cuts = (whole[:length] for length in range(len(whole)))
    assert count_refusals(path, read, cuts) == len(whole.rstrip())


def test_each_byte_of_a_checkpoint_changed(path):
    read = checkpoint(path)
    whole = path.read_bytes()
    changed = (whole[:at] + bytes([byte ^ 0x81]) + whole[at + 1 :] for at, byte in enumerate(whole))
    assert count_refusals(path, read, changed) >= len(whole) // 2  # A zip has dates and the like.


@pytest.mark.parametrize("write", JSON_FILES)
def test_saved_again(write, path):
    read = write(path)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    windows = text.replace("\n", "\r\n")
    same = [windows.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be")]
    assert count_refusals(path, read, same) == 0
    quoted = json.dumps(json.loads(text, parse_float=str, parse_int=str))
    edited = [f"// mine\n{text}", text[:-1] + ",}", quoted, text + text]
    assert count_refusals(path, read, map(str.encode, edited)) == len(edited)
