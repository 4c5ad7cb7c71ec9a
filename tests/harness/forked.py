"""A live run as a fork, like a replay. For users it is a new process, which keeps their terminal."""

from harness.engines import process


def run_job(job, timeout):
    return process.run_job(job, timeout or 120)
