"""What a command prints on stderr."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

PROGRAM = """
import logging, warnings
from clicklr.execution.progress import configure_terminal, track_progress
from clicklr.execution.steps import run_step

def score_pairs():
    warnings.warn("library warning")
    logging.getLogger("library").warning("library log")
    logging.getLogger("clicklr.services").warning("own warning")
    return sum(track_progress(range(3), 3, "Scoring blocks"))

with configure_terminal():
    print(run_step(score_pairs))
"""


def test_pipe_receives_only_warnings_of_clicklr():
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("3\n", "own warning\n")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudoterminal")
def test_terminal_shows_step_and_progress_bar():
    controller, terminal = os.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    stdout = subprocess.check_output([sys.executable, "-c", PROGRAM], stderr=terminal, env=env)
    os.close(terminal)
    screen = b""
    with suppress(OSError):  # Linux raises EIO at the end of the output.
        while chunk := os.read(controller, 4096):
            screen += chunk
    os.close(controller)
    assert stdout == b"3\n"
    assert b"Score pairs" in screen
    assert b"Scoring blocks" in screen
    assert b"library" not in screen
