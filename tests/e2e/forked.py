"""Starts operators from a fork server, since their imports would be a third of the suite's time.

`Stage.launch` and the tests of the install still start a whole interpreter.
"""

import multiprocessing
import os
import signal
import threading

from berth.cli.main import main
from berth.sandbox.processes import Process
from tests.e2e.timings import set_timings

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.e2e.preloaded"])


class _Child(_CONTEXT.Process):
    """It has the part of `subprocess.Popen` that the tests use."""

    def poll(self):
        return self.exitcode

    def wait(self):
        self.join()
        return self.exitcode

    def send_signal(self, number):
        if self.exitcode is None:
            os.kill(self.pid, number)


class ForkedBerth(Process):
    def __init__(self, arguments, log, timings):
        self.name, self.log = "berth", log
        log.write_bytes(b"")
        environment = os.environ | {"KUBECONFIG": os.devnull}
        self.child = _Child(target=_run, args=(arguments, log, environment, timings), daemon=True)
        self.child.start()


def _run(arguments, log, environment, timings):
    os.setsid()
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_die_with_the_tests, daemon=True).start()
    set_timings(timings)
    main(arguments, prog_name="berth")


def _die_with_the_tests():
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)
