"""Run commands in forked processes with injected faults, and print their exit statuses.

Each line of standard input is a JSON list of jobs that run concurrently, and is answered with one line.
A job has a `command`, and optionally `kill_at_write` (send SIGKILL at that file system change) or
`max_file_bytes` (fail a write beyond that size).
"""

import io
import json
import os
import resource
import signal
import sys
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from clicklr.cli import run_command

WRITE_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}


def install_kill_hook(write_number):
    write_counter = count(1)

    def handle_event(event, arguments):
        is_write = event in WRITE_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_write and next(write_counter) == write_number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(handle_event)


def start_job(job):
    if process_id := os.fork():
        return process_id
    sys.dont_write_bytecode = True
    if "kill_at_write" in job:
        install_kill_hook(job["kill_at_write"])
    if "max_file_bytes" in job:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["max_file_bytes"], job["max_file_bytes"]))
    return os._exit(run_command(job["command"]))


def run_jobs(jobs):
    process_ids = [start_job(job) for job in jobs]
    return [os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) for process_id in process_ids]


def import_lazy_modules():
    """Run the commands once before forking, so that the jobs do not each pay for the imports."""
    with TemporaryDirectory() as directory:
        lab, counts = Path(directory, "lab"), Path(directory, "counts.csv")
        counts.write_text("speaker,Min.1\nann,1\nbob,2\n")
        run_command(["ingest", str(lab), str(counts)])
        run_command(["withdraw", str(lab), "ann", "--reason", "Consent", "--erase"])


if __name__ == "__main__":
    responses = sys.stdout
    with redirect_stdout(io.StringIO()):
        import_lazy_modules()
        for line in sys.stdin:
            print(json.dumps(run_jobs(json.loads(line))), file=responses, flush=True)
