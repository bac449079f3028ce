"""Adapts conda-forge's libraries in a folder, so that they work away from it, on old systems."""

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

STRING = "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"
# The libraries need only three functions from versions of GCC's runtimes that are newer than
# manylinux allows. Each row has such a version, an old version to ask for instead, and the
# functions with those that take their places.
SUBSTITUTES = [
    (
        "GLIBCXX_3.4.29",
        "GLIBCXX_3.4",
        {
            # One throws the base class of the same exception, and the other does the same work.
            "_ZSt28__throw_bad_array_new_lengthv": "_ZSt17__throw_bad_allocv",
            STRING + "7reserveEv": STRING + "13shrink_to_fitEv",
        },
    ),
    # Highway needs this only to print vectors in its own tests, which rondel never calls.
    ("GCC_12.0.0", "GLIBC_2.2.5", {"__extendhfdf2": "abort"}),
]


def replace_file(path: Path, contents: bytes) -> None:
    """The file may be a hard link into the cache of packages, which must stay as it is."""
    path.unlink()
    path.write_bytes(contents)
    path.chmod(0o755)


def symbols_of_version(library: Path, version: str) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", library], text=True)
    return set(re.findall(rf"(\S+)@{re.escape(version)}$", listing, re.M))


def drop_version_requirement(library: Path, new_version: str, old_version: str) -> None:
    """Points the library's demand for the new version at the old one, which patchelf cannot do."""
    entries = {}
    with library.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        start = section["sh_offset"]
        for needed, versions in section.iter_versions():
            offset = start + needed["vn_aux"]
            for version in versions:
                entries[version.name] = (start, needed, offset, version)
                offset += version["vna_next"]
            start += needed["vn_next"]
        start, new_file, offset, new = entries[new_version]
        _, old_file, _, old = entries[old_version]
        if new_file.name != old_file.name:
            if new_file["vn_cnt"] > 1:
                sys.exit(f"{library} needs more of {new_file.name} than {new_version}")
            file.seek(start + 4)
            file.write(struct.pack("<I", old_file["vn_file"]))
        file.seek(offset)
        file.write(struct.pack("<IHHI", old["vna_hash"], 0, new["vna_other"], old["vna_name"]))


def use_old_runtime(library: Path, new: str, old: str, substitutes: dict[str, str]) -> None:
    symbols = symbols_of_version(library, new)
    # If such a library is bundled, auditwheel refuses the wheel and names it.
    if not symbols or not symbols <= substitutes.keys():
        return
    replace_file(library, library.read_bytes())
    for symbol in symbols:
        subprocess.run(["patchelf", "--clear-symbol-version", symbol, library], check=True)
    drop_version_requirement(library, new, old)
    renames = "".join(f"{symbol} {substitutes[symbol]}\n" for symbol in symbols)
    command = ["patchelf", "--rename-dynamic-symbols", "/dev/stdin", str(library)]
    subprocess.run(command, input=renames, text=True, check=True)


def trust_the_systems_authorities(prefix: Path) -> None:
    """OpenSSL looks for certificates where it was installed. This moves that place to /etc/ssl."""
    library = (prefix / "lib" / "libcrypto.so").resolve()

    def relocated(path: re.Match[bytes]) -> bytes:
        top = b"/etc" if path[1].startswith(b"/ssl") else b"/usr"
        return (top + path[1]).ljust(len(path[0]), b"\0")

    paths = re.escape(os.fsencode(prefix)) + rb"(/[^\0]*)"
    replace_file(library, re.sub(paths, relocated, library.read_bytes()))


def compile_spdlog_in(prefix: Path) -> None:
    """Its shared library needs a newer C++ runtime, so programs are built from its headers."""
    description = prefix / "lib" / "pkgconfig" / "spdlog.pc"
    for_the_library = rb" (-DSPDLOG_SHARED_LIB|-DSPDLOG_COMPILED_LIB|-lspdlog)"
    replace_file(description, re.sub(for_the_library, b"", description.read_bytes()))


def borrow_libcsv(prefix: Path) -> None:
    """conda-forge lacks it. The system's is plain C that asks nothing new of the C library."""
    found = subprocess.check_output(["g++", "-print-file-name=libcsv.so"], text=True).strip()
    for name in ("libcsv.so", "libcsv.so.3"):
        shutil.copy(found, prefix / "lib" / name)
    shutil.copy("/usr/include/csv.h", prefix / "include")


def main(prefix: Path) -> None:
    for library in (prefix / "lib").glob("*.so.*"):
        if not library.is_symlink():
            for row in SUBSTITUTES:
                use_old_runtime(library, *row)
    trust_the_systems_authorities(prefix)
    compile_spdlog_in(prefix)
    borrow_libcsv(prefix)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
