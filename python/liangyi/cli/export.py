"""write a script's kernels as a C header and an object file or C source"""

from __future__ import annotations

import argparse
import os
import re
from typing import Any

from liangyi import _core, export
from liangyi._base import programs
from liangyi._base.errors import TaichiCompilationError
from liangyi.cli import script
from liangyi.cli.script import CommandError
from liangyi.export._write import FORMATS, SYSTEMS
from liangyi.runtime import log, state


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="imported as a module; its own arguments go after --")
    parser.add_argument(
        "--kernel",
        metavar="NAME",
        action="append",
        required=True,
        help="a kernel, object.kernel or an export.Entry of the script; may be repeated",
    )
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="where the files go")
    parser.add_argument("--name", help="of the header, and the start of each function's name")
    parser.add_argument(
        "--format", choices=FORMATS, default="object", help="machine code, or C; default: object"
    )
    parser.add_argument(
        "--cpu", default="native", help="the processor, such as x86-64-v3; default: this one"
    )
    parser.add_argument(
        "--system", choices=SYSTEMS, default="native", help="of an object; default: this one"
    )
    parser.add_argument(
        "--shape",
        metavar="ARRAY=EXTENTS",
        action="append",
        default=[],
        help="extents to check at each call, as in x=n,3 (with _ for any); may be repeated",
    )
    parser.add_argument("--no-threads", action="store_true", help="make code for one thread")


def main(options: argparse.Namespace) -> None:
    shapes = dict(map(_shape, options.shape))
    stem = os.path.splitext(os.path.basename(options.script))[0]
    names = _import(options.script, stem, options.passed_on)
    if programs.active() is None:
        log.warn(f"{options.script} calls no ti.init when it is imported; using the defaults")
        state.init()

    kernels = [_find(names, wanted, options.script) for wanted in options.kernel]
    if unused := shapes.keys() - {name for kernel in kernels for name in _parameters(kernel)}:
        raise CommandError(f"--shape names '{min(unused)}', which none of the kernels takes")
    try:
        paths = export.write(
            [_with_shapes(kernel, shapes) for kernel in kernels],
            options.output,
            name=options.name or re.sub(r"\W", "_", stem, flags=re.ASCII),
            format=options.format,
            cpu=options.cpu,
            system=options.system,
            threads=not options.no_threads,
        )
    except (ValueError, TypeError, OSError, TaichiCompilationError) as error:
        raise CommandError(str(error)) from None
    print(*paths, sep="\n")


def _shape(text: str) -> tuple[str, list[Any]]:
    name, equals, extents = text.partition("=")
    if not equals:
        raise CommandError(f"--shape takes an array's name and extents, as in x=n,3, not {text!r}")
    words = [word.strip() for word in extents.split(",") if word.strip()]
    return name.strip(), [int(w) if w.isdecimal() else None if w == "_" else w for w in words]


def _import(path: str, module: str, arguments: list[str]) -> dict[str, Any]:
    os.environ["TI_ARCH"] = "cpu"
    return script.execute(path, arguments, f"exported {module}")


def _find(names: dict[str, Any], wanted: str, path: str) -> Any:
    first, *attributes = wanted.split(".")
    found = names.get(first)
    for attribute in attributes:
        found = getattr(found, attribute, None)
    if found is None:
        known = [
            name for name, each in names.items() if isinstance(each, _core.Kernel | export.Entry)
        ]
        raise CommandError(
            f"{path} has no '{wanted}'; its kernels are: {', '.join(known) or 'none'}"
        )
    return found


def _parameters(kernel: Any) -> list[str]:
    """Those that `--shape` may name. An `Entry` has its own shapes."""
    is_kernel = isinstance(getattr(kernel, "__func__", kernel), _core.Kernel)
    return [each.name for each in kernel._definition.parameters] if is_kernel else []


def _with_shapes(kernel: Any, shapes: dict[str, list[Any]]) -> export.Entry:
    if isinstance(kernel, export.Entry):
        return kernel
    own = {name: shapes[name] for name in _parameters(kernel) if name in shapes}
    return export.Entry(kernel, shapes=own)
