"""`meson install` of the build under test, and programs built against the result."""

import os
import re
import subprocess

import pytest

from onnx_models import SANITIZED


def output_of(*command, **environment):
    return subprocess.check_output(command, text=True, env=os.environ | environment)


@pytest.fixture
def library_folder(build_folder, tmp_path):
    if SANITIZED:
        pytest.skip("a sanitized library needs sanitized programs")
    output_of(
        "meson", "install", "-C", build_folder, "--no-rebuild", "--destdir", tmp_path / "root"
    )
    return next(tmp_path.rglob("librondel.so")).parent


def test_a_c_program_builds_with_pkg_config(library_folder, root, morse_model, tmp_path):
    path = str(library_folder / "pkgconfig")
    flags = output_of("pkg-config", "--cflags", "--libs", "rondel", PKG_CONFIG_LIBDIR=path).split()
    source = root / "examples" / "with_pkg_config" / "real_time.c"
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of("cc", *strict, source, *flags, "-o", tmp_path / "real_time")
    printed = output_of(tmp_path / "real_time", morse_model, LD_LIBRARY_PATH=str(library_folder))
    assert printed == "7600 of 7600 values agree with one long call\n"


def test_a_cpp_program_builds_with_cmake(library_folder, root, morse_model, tmp_path):
    prefix = next(tmp_path.rglob("include")).parent
    source, build = root / "examples" / "with_cmake", tmp_path / "build"
    output_of("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    printed = output_of(build / "many_streams", morse_model)
    assert printed == "8 streams advanced\nthe restored stream agrees\n"
    failed = subprocess.run([build / "many_streams", "absent"], capture_output=True, text=True)
    assert (failed.returncode, "readable ONNX file" in failed.stderr) == (1, True)


def test_the_library_exports_the_public_symbols_and_no_others(library_folder, build_folder, root):
    def symbols(kind, *arguments):
        return set(re.findall(rf"^\w+ {kind} (.*)", output_of("nm", "-C", *arguments), re.M))

    def is_public(symbol):
        name = re.match(r"(?:\w+ (?:name )?for )?(?:rondel::(\w+)|(rondel_\w+)$)", symbol)
        declared = name and rf"^(?:(?:class|struct) {name[1]}\b.*{{|\S.*\b{name[1] or name[2]}\()"
        return name and re.search(declared, headers, re.M)

    headers = "".join(header.read_text() for header in (root / "include" / "rondel").glob("*.h"))
    headers = re.sub(r"//.*", "", headers)
    exported = symbols(".", "--dynamic", "--defined-only", library_folder / "librondel.so")
    assert [symbol for symbol in exported if not is_public(symbol)] == []
    compiled = symbols("T", *build_folder.glob("src/**/*.a"))
    assert set(filter(is_public, compiled)) - exported == set()
    assert {"rondel_stream_push", "typeinfo for rondel::Error"} <= exported
