"""`rondel run`, and its .npy and .npz files."""

import io
import subprocess
import zipfile

import numpy as np
import onnx.parser
import pytest

import rondel

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def run(tmp_path):
    def call(*arguments, element="float"):
        text = f"g ({element}[] x) => ({element}[] y) {{ y = Identity(x) }}"
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
        onnx.save(model, tmp_path / "model.onnx")
        return subprocess.run(["rondel", *arguments], cwd=tmp_path, capture_output=True, text=True)

    return call


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        npy(X),
        npy(X, version=(2, 0)),
        npy(X, version=(3, 0)),
        npy(np.asfortranarray(X)),
        npy(X.astype(">f4")),
        npy(X).replace(b"(2, 3, 4)", b"(2L,3L,4)").replace(b"'", b'"'),
        npz(x=X, other=X + 1),
        npz(np.savez_compressed, arr_0=X),
    ],
    ids=["plain", "v2", "v3", "fortran", "big-endian", "other-writer", "npz", "compressed"],
)
def test_every_way_of_saving_gives_the_same_array(run, tmp_path, content):
    (tmp_path / "a=b.DAT").write_bytes(content)
    done = run("run", "--input", "x=a=b.DAT", "model.onnx", "--output", "out.npz")
    assert (done.returncode, done.stdout) == (0, '"y" float32 [2, 3, 4]: 0 1 2 3 4 5 ...\n')
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], X, strict=True)


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("int64", np.array(-7)),
        ("bool", np.array([True, False])),
        ("double", np.zeros((0, 3))),
        ("uint8", np.array([[255]], np.uint8)),
    ],
)
def test_types_and_shapes_survive(run, tmp_path, element, value):
    np.savez(tmp_path / "in.npz", x=value)
    (tmp_path / "out.npz").write_text("an older result")
    run("run", "model.onnx", "--inputs", "in.npz", "--output", "out.npz", element=element)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], value, strict=True)


def test_a_named_input_overrides_the_archive(run, tmp_path):
    np.savez(tmp_path / "all.npz", x=X)
    np.save(tmp_path / "one.npy", np.float32(9))
    done = run("run", "model.onnx", "--inputs", "all.npz", "--input", "x=one.npy")
    assert done.stdout == '"y" float32 []: 9\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "or a table named .csv, .tsv or .txt, got 0 bytes"),
        (b"1,2,3\n", 'got 6 bytes starting "1,2,3\\n"'),
        (npy(X)[:40], "expected a .npy header of 118 bytes, got 30"),
        (npy(X)[:-1], "expected 96 bytes for float32 [2, 3, 4], got 95"),
        (npy(X).replace(b"(2, 3, 4), } ", b"(9999999999,)"), "expected 39999999996 bytes"),
        (npy(X).replace(b"(2, 3", b"(2, x"), "expected a shape"),
        (npy(X.astype(np.complex64)), "got NumPy type 'c8'"),
        (npy(np.array([None])), "expected a type of numbers or bools"),
        (npy(X.astype(float)), "expected float32 of any shape, got float64 [2, 3, 4]"),
        (npz(x=X)[:-30], "expected a whole .npz file"),
        (npz(x=X).replace(X.tobytes(), (X + 1).tobytes()), "CRC error"),
        (npz(a=X, b=X), 'expected one array, or one called "x", got 2 others'),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(run, tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    done = run("run", "model.onnx", "--input", "x=bad")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "subcommand"),
        ("run", 2, "MODEL"),
        ("run model.onnx --threads many", 2, "--threads"),
        ("run model.onnx --strategy fast", 2, "wavefront"),
        ("run absent.onnx", 1, "expected a readable ONNX file"),
        ("run x.npy", 1, "expected an ONNX model"),
        ("run model.onnx", 1, "input 'x' is missing"),
        ("run model.onnx --input x.npy", 1, "expected NAME=FILE"),
        ("run model.onnx --input x=absent.npy", 1, "No such file"),
        ("run model.onnx --input x=.", 1, "Is a directory"),
        ("run model.onnx --input x=x.npy --input x=x.npy", 1, "given twice"),
        ("run model.onnx --inputs x.npy", 1, "use --input NAME=FILE"),
        ("run model.onnx --inputs notes.npz", 1, 'array "notes.txt": expected a .npy file'),
        ("run model.onnx --input x=x.npy --output ./x.npy", 1, "would overwrite"),
        ("run model.onnx --input x=x.npy --output absent/out.npz", 1, "absent/out.npz"),
    ],
)
def test_misuse_is_named(run, tmp_path, arguments, status, message):
    np.save(tmp_path / "x.npy", X)
    with zipfile.ZipFile(tmp_path / "notes.npz", "w") as archive:
        archive.writestr("notes.txt", "hello")
    done = run(*arguments.split())
    assert done.returncode == status
    assert message in done.stderr


def test_the_command_and_the_module_have_one_version(run):
    assert run("--version").stdout.strip() == rondel.__version__
