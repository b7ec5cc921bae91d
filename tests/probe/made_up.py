"""A probe file of a machine that does not exist, whose round numbers make answers easy to work out.

The CPU has 2 threads. Each reaches 50 GFLOP/s in f32 and 25 in f64, and moves 100 GB/s up to 1 MB
and 10 GB/s from 16 MB on, whatever the access. The device reaches 10,000 GFLOP/s in f32, 1,000 in
f64 and 1,000 GB/s; a launch costs 5 us, or 10 with a sync; a copy costs 10 us and 10 GB/s.
"""

import json

from liangyi._roofline import machine
from liangyi._roofline.figures import working_set

KB, MB = 2**10, 2**20
ACCESSES = ("read", "write", "copy", "update")


def result(kind, group, variant, value, unit, size=0, threads=0, **more):
    device = "" if threads else "cuda:0"
    parts = [kind, group, variant, size and working_set(size), threads and f"{threads}t", device]
    return {
        "name": "/".join(filter(None, parts)),
        "kind": kind,
        "group": group,
        "variant": variant,
        "bytes": size,
        "threads": threads,
        "device": device,
        "status": "ok",
        "unit": unit,
        "samples": [value, value],
        **more,
    }


def cpu_results():
    for threads in (1, 2):
        yield result("cpu", "fma", "f32", 50 * threads, "GFLOP/s", 0, threads)
        yield result("cpu", "fma", "f64", 25 * threads, "GFLOP/s", 0, threads)
        yield result("cpu", "scaling", "fma", 50 * threads, "GFLOP/s", 0, threads)
    for size, rate in {8 * KB: 100, MB: 100, 16 * MB: 10, 256 * MB: 10}.items():
        yield result("cpu", "latency", "", 200 / rate, "ns", size, 1)
        for access in ACCESSES:
            for threads in (1, 2):
                variant = f"{access}/warm"
                yield result("cpu", "bandwidth", variant, rate * threads, "GB/s", size, threads)


def device_results():
    for variant, peak in {"f32": 10_000, "f64": 1000, "f32/serial": 1}.items():
        yield result("device", "fma", variant, peak, "GFLOP/s")
    for access in ACCESSES:
        yield result("device", "bandwidth", access, 1000, "GB/s", 1024 * MB)
    yield result("device", "launch", "queued", 5, "us")
    yield result("device", "launch", "sync", 10, "us")
    for direction in ("to_device", "to_host"):
        yield result("transfer", "latency", direction, 10, "us", 4)
        for size in (MB, 128 * MB):
            rate = size / (10e-6 + size / 10e9) / 1e9
            yield result("transfer", "copy", f"{direction}/pageable", rate, "GB/s", size)
    for order, cpu, device in ((64, 0.01, 0.04), (1024, 24, 2)):
        size, variant = 12 * order**2, f"{order}x{order}"
        phases = {name: [device / 4] for name in ("prepare", "copy in", "compute", "copy out")}
        yield result("transfer", "matmul", variant, cpu, "ms", size, 2)
        yield result("transfer", "matmul", variant, device, "ms", size, phases=phases)


def document(with_device=True):
    device = {"id": "cuda:0", "name": "Made-up GPU", "driver": "1.0", "software": False}
    return {
        "format": "liangyi-probe",
        "version": 1,
        "time": "2000-01-01T00:00:00Z",
        "complete": True,
        "host": {
            "name": "nowhere",
            "system": "Linux",
            "processor": "Made-up CPU",
            "instructions": "AVX2 with FMA",
            "cores": 2,
            "threads": 2,
            "free_memory_bytes": 2**33,
            "busy_cpus": 0,
            "busy_processes": [],
        },
        "devices": [device] * with_device,
        "levels": [
            {"name": "L1", "largest_bytes": MB, "gb_per_s": 100, "latency_ns": 2},
            {"name": "memory", "largest_bytes": 256 * MB, "gb_per_s": 10, "latency_ns": 20},
        ],
        "crossovers": [{"device": "cuda:0", "order": 1024, "largest_order": 1024}] * with_device,
        "results": [*cpu_results(), *(device_results() if with_device else ())],
    }


def remember(content=None, kind="cpu"):
    """Makes it this machine's probe, under the present XDG_CACHE_HOME."""
    path = machine.path_for(kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content or document(with_device=False)))
    return path
