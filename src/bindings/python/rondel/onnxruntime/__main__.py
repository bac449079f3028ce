"""Runs a Python program with rondel in the place of ONNX Runtime."""

import argparse
import os
import runpy
import sys

from rondel.onnxruntime import install


def main() -> None:
    """Runs the program that the command line names, as `python` itself would."""
    parser = argparse.ArgumentParser(prog="python -m rondel.onnxruntime", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("program", metavar="PROGRAM")
    parser.add_argument("arguments", metavar="ARGUMENT", nargs=argparse.REMAINDER)
    # Only the words up to the program are parsed, so that it gets its own exactly as typed.
    end = 3 if sys.argv[1:2] == ["-m"] else 2
    options = parser.parse_args(sys.argv[1:end])
    sys.argv[:] = sys.argv[end - 1 :]
    if options.is_module:
        install()
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(options.program):
        parser.error(f"cannot open {options.program!r}: no such file")
    # `python -m` put the working folder first, where `python PROGRAM` puts the program's folder.
    if os.getcwd() in sys.path[:2]:
        sys.path[sys.path.index(os.getcwd())] = os.path.dirname(os.path.realpath(options.program))
    install()
    runpy.run_path(options.program, run_name="__main__")


if __name__ == "__main__":
    main()
