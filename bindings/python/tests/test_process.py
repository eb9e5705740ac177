"""Calls beside Ctrl-C, a fork and the interpreter's exit."""

import subprocess
import sys

import ferrokern as fk
import pytest

PRELUDE = """
import os, signal, threading, time
import numpy as np, ferrokern as fk

a, is_simulator = fk.to_device(np.eye(4)), fk.device().name == "simulator"

def for_long():
    fk.newton_inverse(a, steps=4_000_000_000 if is_simulator else 10_000_000)

def forever(call):
    def repeat():
        while True:
            call()
    threading.Thread(target=repeat, daemon=True).start()
    time.sleep(0.3)
"""


def run(script):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.mark.parametrize("call", ["for_long", "lambda: fk.add(np.ones(9), 1)"])
def test_exit_while_a_daemon_thread_is_in_a_call(call):
    assert run(f"forever({call}); forever({call}); print('done')") == "done\n"


def test_ctrl_c_ends_a_long_call_and_the_device_goes_on():
    script = """
fk.newton_inverse(a, steps=1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
start = time.monotonic()
try:
    for_long()
except KeyboardInterrupt:
    print(time.monotonic() - start < 1, fk.sum(np.ones(3)))
"""
    assert run(script) == "True 3.0\n"


def test_a_fork_beside_a_call_works_or_says_why_not():
    script = """
forever(lambda: fk.inv(np.eye(40)))
for _ in range(5):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            print(fk.sum(np.ones(3)), flush=True)
        except RuntimeError as error:
            print("fork" in str(error), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    assert run(script) == ("3.0\n" if fk.device().name == "simulator" else "True\n") * 5
