"""Refuses a wheel that wants a symbol which nothing promises it: audit.py WHEEL.

auditwheel compares the versions of symbols. One that the old C library lacks has no version, so it
passes that check, and the module then fails to load.
"""

import io
import sys
import zipfile

from elftools.elf.elffile import ELFFile

# The oldest functions of zlib, which LLVM uses, never had a version.
OF_ZLIB = {"compress2", "crc32", "uncompress"}


def unpromised_symbols(binary: bytes) -> list[str]:
    elf = ELFFile(io.BytesIO(binary))
    symbols, versions = map(elf.get_section_by_name, (".dynsym", ".gnu.version"))
    if symbols is None:
        return []
    unversioned = ("VER_NDX_LOCAL", "VER_NDX_GLOBAL")
    wanted = [
        symbol.name
        for number, symbol in enumerate(symbols.iter_symbols())
        if symbol["st_shndx"] == "SHN_UNDEF"
        and symbol["st_info"]["bind"] == "STB_GLOBAL"
        and (versions is None or versions.get_symbol(number)["ndx"] in unversioned)
    ]
    return [name for name in wanted if not name.startswith(("Py", "_Py")) and name not in OF_ZLIB]


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if content.startswith(b"\x7fELF") and (missing := unpromised_symbols(content)):
                sys.exit(
                    f"{name} wants {', '.join(missing)}, which the C library that it was linked "
                    "with lacks. Avoid each, or define it in cmake/newer_glibc.cpp."
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
