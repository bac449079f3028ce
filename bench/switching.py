"""Times what a user of ONNX Runtime gains by switching, and checks that the results agree.

    pip install . onnxruntime faster-whisper openwakeword==0.4.0 rapidocr soundfile
    python bench/switching.py applications SPEECH.wav    # unmodified, through rondel.onnxruntime
    python bench/switching.py provider FOLDER...         # each with model.onnx and inputs.npz

Rounds of the two runtimes are interleaved, and a figure is the best wall-clock time of any round.
"""

from __future__ import annotations

import argparse
import multiprocessing
import time
import wave
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Job = Callable[[], Any]
LINES = ["Invoice 20417", "Total due 385.00 by 14 March", "Thank you for your order"]


def samples_of(speech: Path) -> NDArray[np.int16]:
    with wave.open(str(speech)) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (16000, 1, 2):
            raise SystemExit("expected a WAV file of 16 kHz, one channel and 16 bits")
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def faster_whisper_vad(speech: Path) -> Job:
    from faster_whisper.vad import get_speech_timestamps

    minute = np.resize(samples_of(speech), 60 * 16000).astype(np.float32) / 32768
    return lambda: get_speech_timestamps(minute)


def openwakeword_vad(speech: Path) -> Job:
    from openwakeword.vad import VAD

    detector, frames = VAD(), np.resize(samples_of(speech), (750, 1280))

    def scores() -> NDArray[Any]:
        detector.reset_states()
        return np.array([detector.predict(frame, 640) for frame in frames])

    return scores


def rapidocr(speech: Path) -> Job:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 640), "white")
    font = ImageFont.load_default(32)
    ImageDraw.Draw(page).multiline_text((30, 30), "\n".join(LINES), "black", font, spacing=40)
    reader = RapidOCR(params={"Global.log_level": "error"})
    return lambda: reader(np.array(page)).txts


def timed(job: Job) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def start_application(application: Callable[[Path], Job], speech: Path, switched: bool) -> None:
    """Each application has a process for each runtime, since install() holds for a process."""
    if switched:
        import rondel.onnxruntime

        rondel.onnxruntime.install()
    _application.append(application(speech))


_application: list[Job] = []


def time_application() -> tuple[float, Any]:
    return timed(_application[0])


def report(name: str, theirs: float, ours: float) -> None:
    print(f"| {name} | {theirs * 1e3:.3f} | {ours * 1e3:.3f} | {theirs / ours:.2f} |", flush=True)


def compare_applications(speech: Path, rounds: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    for application in (faster_whisper_vad, openwakeword_vad, rapidocr):
        pools = [
            ProcessPoolExecutor(1, spawn, start_application, (application, speech, switched))
            for switched in (False, True)
        ]
        runs = [[pool.submit(time_application).result() for pool in pools] for _ in range(rounds)]
        (_, wanted), (_, got) = runs[0]
        if isinstance(wanted, np.ndarray):
            np.testing.assert_allclose(got, wanted, atol=1e-4)
        elif not wanted or got != wanted:
            raise SystemExit(f"expected {wanted}, got {got}")
        report(application.__name__, *(min(run[side][0] for run in runs) for side in (0, 1)))
        for pool in pools:
            pool.shutdown()


def compare_provider(folders: list[Path], threads: int, rounds: int) -> None:
    import onnxruntime

    import rondel

    onnxruntime.register_execution_provider_library("rondel", rondel.provider_path())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Otherwise one session's idle threads would spin on the cores that the other needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for folder in folders:
        feeds = dict(np.load(folder / "inputs.npz"))
        jobs = []
        for first in ([], ["RondelExecutionProvider"]):
            providers = [*first, "CPUExecutionProvider"]
            session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers)
            jobs.append(partial(session.run, None, feeds))
        times = [[min(timed(job)[0] for _ in range(10)) for job in jobs] for _ in range(rounds)]
        report(folder.name, *np.min(times, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("route", choices=["applications", "provider"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=1, help="for the provider; 0 is all")
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    print("| | ONNX Runtime, ms | With rondel, ms | Ratio |\n|---|---|---|---|")
    if arguments.route == "provider":
        compare_provider(arguments.paths, arguments.threads, arguments.rounds)
    else:
        compare_applications(arguments.paths[0], arguments.rounds)
