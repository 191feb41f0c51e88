"""Ctrl-C during constrained solves that keep several threads busy."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import os, signal, threading, time
import numpy as np
import lsqcore as lsq

signal.signal(signal.SIGINT, signal.default_int_handler)
lsq.threads(2)
rng = np.random.default_rng(0)
A, b = rng.standard_normal((700, 600)), rng.standard_normal((700, 2)) * {scales}
ineq = rng.standard_normal((1500, 600)), 1e-3
threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
start = time.perf_counter()
try:
    lsq.lstsq(A, b, ineq=ineq)
except KeyboardInterrupt:
    prompt = time.perf_counter() - start < 1.4
    time.sleep(0.6)
    used = time.process_time()
    time.sleep(0.1)
    print(prompt, time.process_time() - used < 0.02, lsq.nnls([[2]], [1]).x)
"""


@pytest.mark.parametrize("scales", [[1, 1], [0, 1]], ids=["caller works", "caller waits"])
def test_every_thread_stops(scales):
    command = [sys.executable, "-c", SCRIPT.format(scales=scales)]
    output = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    assert output == "True True [0.5]\n"
