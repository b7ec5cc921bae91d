"""Reading probe files, the roofs that follow from them, and their page."""

import json
import math
from html.parser import HTMLParser

import made_up
import pytest
from made_up import KB, MB

from liangyi._roofline import figures, machine
from liangyi._roofline.roofs import Work
from liangyi.cli import main


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        path = tmp_path / "probe.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return machine.load(path)

    return write_and_load


def named(document, name):
    return next(result for result in document["results"] if result["name"] == name)


def test_limits_follow_the_working_set_and_the_threads(load):
    probe = load(made_up.document())
    roofs = probe.cpu_roofs()
    assert roofs.peak == {"f32": 100e9, "f64": 50e9}
    rates = [roofs.bandwidth("read", size) / 1e9 for size in (1, MB, 4 * MB, 16 * MB, 1e12)]
    assert rates == pytest.approx([200, 200, math.sqrt(200 * 20), 20, 20])

    streaming = roofs.limit(Work(read=2e9, written=1e9, updated=1e9, f32=1e9))
    assert (streaming.seconds, streaming.bound) == (pytest.approx(0.25), "memory")
    mixed = roofs.limit(Work(read=1e3, f32=1e9, f64=1e9))
    assert (mixed.seconds, mixed.bound) == (pytest.approx(0.03), "compute")
    assert probe.cpu_roofs(1).peak["f32"] == 50e9
    assert probe.cpu_roofs(64).peak["f32"] == 100e9


def test_some_threads_scale_until_they_meet_the_roof_of_all(load):
    document = made_up.document()
    for result in document["results"]:
        if result["threads"] == 2:
            result["threads"] = 8
            result["samples"] = [4 * sample for sample in result["samples"]]
    named(document, "cpu/bandwidth/read/warm/256MB/2t")["samples"] = [25]
    named(document, "cpu/bandwidth/update/warm/256MB/2t")["samples"] = [25]
    roofs = load(document).cpu_roofs(3)
    assert (roofs.peak["f32"], roofs.bandwidth("read", 1e9)) == (150e9, 25e9)


def test_streaming_stores_raise_the_roof_where_they_are_faster(load):
    document = made_up.document()
    document["results"] += [
        made_up.result("cpu", "bandwidth", f"{access}/streaming", rate, "GB/s", 2**28, 2)
        for access, rate in (("write", 35), ("copy", 15))
    ]
    roofs = load(document).cpu_roofs()
    assert (roofs.bandwidth("write", 1e9), roofs.bandwidth("copy", 1e9)) == (35e9, 20e9)


def test_a_disturbed_sample_lowers_no_roof(load):
    document = made_up.document()
    named(document, "cpu/fma/f64/2t")["samples"] = [3, 50, 4]
    named(document, "cpu/fma/f32/2t")["samples"] = [3]
    named(document, "cpu/bandwidth/copy/warm/8KB/2t")["samples"] = [3]
    named(document, "cpu/bandwidth/write/warm/256MB/1t")["samples"] = [1]
    probe = load(document)
    assert probe.cpu_roofs().peak == {"f32": 100e9, "f64": 50e9}
    assert probe.cpu_roofs().bandwidth("copy", 8 * KB) == 200e9
    assert probe.cpu_roofs(1).bandwidth("write", 1e9) == 5e9


def test_the_cost_of_copies(load):
    probe = load(made_up.document())
    costs = probe.device_costs(probe.devices[0])
    assert costs.copy_seconds("to_host", 0, 0) == 0
    assert costs.copy_seconds("to_host", 100, 400) == pytest.approx(100 * 10e-6, rel=1e-3)
    assert costs.copy_seconds("to_device", 2, 2e9) == pytest.approx(0.2 + 20e-6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_that_was_saved_on_windows(load, encoding):
    document = made_up.document() | {"added later": 1}
    document["host"]["name"] = "两仪"
    text = json.dumps(document, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert load(text.encode(encoding)).host_name == "两仪"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version": 1', '"version": 2', "has version 2, and this Liangyi reads 1"),
        ("liangyi-probe", "liangyi-profile", "is not a probe file"),
        ("[50, 50]", "[50, NaN]", "'samples' of entry 1 of 'results' must be a list of numbers"),
        ("[50, 50]", '["50"]', "must be a list of numbers above 0, not ['50']"),
        ("[50, 50]", "[0]", "must be a list of numbers above 0"),
        ("[50, 50]", "[]", "must be a list of numbers above 0"),
        ('"GFLOP/s"', '"TFLOP/s"', "'unit' of entry 1 of 'results' must be 'GFLOP/s'"),
        ('"bytes": 8192', '"bytes": 0', "'bytes' of entry 7 of 'results' must be above 0"),
        ('"cores": 2', '"cores": 2.5', "'cores' of 'host' of the file must be a whole number"),
        ('"cores": 2', '"cores": 2, "cores": 4', "'cores' appears twice"),
        ('"software": false', '"software": "no"', "must be true or false, not 'no'"),
        ('"results"', '"cases"', "'results' of the file is missing"),
        ("}]}", "", "is damaged: line 1, column"),
        ("{", "format,time,host\n", "is from --output; use --json"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(load, old, new, complaint):
    text = json.dumps(made_up.document())
    text = text.removesuffix(old) if text.endswith(old) else text.replace(old, new, 1)
    with pytest.raises(machine.ProbeError, match=r"probe\.json ") as refusal:
        load(text.encode())
    assert complaint in str(refusal.value)


def test_a_missing_case_is_named_with_its_reason(load):
    document = made_up.document()
    named(document, "device/launch/sync/cuda:0").update(status="failed", reason="it hung")
    probe = load(document)
    with pytest.raises(machine.ProbeError, match="no result for device/launch/sync: it hung"):
        probe.device_costs(probe.devices[0])


class Page(HTMLParser):
    """The tags and the pieces of text of a page."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def draw(folder, document):
    (folder / "in.json").write_text(json.dumps(document))
    assert (
        main(["probe", "--load", str(folder / "in.json"), "--html", str(folder / "out.html")]) == 0
    )
    return Page(folder / "out.html")


def test_the_page_has_every_chart_and_case(tmp_path):
    document = made_up.document()
    page = draw(tmp_path, document)
    assert [named["aria-label"] for _, named in page.tags if "aria-label" in named] == [
        "The most that a kernel can reach, from the best samples",
        "Bandwidth of one thread",
        "Bandwidth of 2 threads",
        "Latency",
        "Scaling of f32 arithmetic",
        "Copies: Made-up GPU (cuda:0)",
        "Matrix multiplication, end to end",
    ]
    assert "cuda:0 is faster than the CPU from order 1024 on (ms)" in page.texts
    assert {result["name"] for result in document["results"]} <= set(page.texts)
    for circle in (named for tag, named in page.tags if tag == "circle"):
        assert 0 < float(circle["cx"]) < 560 and 0 < float(circle["cy"]) < 320


@pytest.mark.parametrize("kept", [0, 1, 7, 8])
def test_a_page_of_few_cases(tmp_path, kept):
    document = made_up.document()
    del document["results"][kept:]
    assert {result["name"] for result in document["results"]} <= set(draw(tmp_path, document).texts)


def test_text_from_a_file_stays_text(tmp_path):
    markup = '"></title></svg><script>alert(1)</script>'
    text = json.dumps(made_up.document())
    for harmless in ("nowhere", "Made-up", "cuda:0", "L1", "prepare"):
        text = text.replace(harmless, json.dumps(markup)[1:-1])
    page = draw(tmp_path, json.loads(text))
    assert "script" not in dict(page.tags)
    assert f"Probe of {markup}" in page.texts


def test_figures():
    assert [figures.duration(s) for s in (0, 2.5e-8, 0.0009996, 61.25, 4000)] == [
        *("0", "25 ns", "1.00 ms", "61.2 s", "4,000 s")
    ]
    assert [figures.traffic(size) for size in (0, 12, 1.5e6)] == ["0 B", "12 B", "1.50 MB"]
    assert [figures.percent(part) for part in (0, 1e-5, 0.034, 0.5)] == [
        "0.0%",
        "<0.1%",
        "3.4%",
        "50%",
    ]
