"""A Python that has imported the package and loaded CLIP, and forks for each program it is given.

A new Python spends ten seconds on those. A fork is still a process of its own, so what one
chapter or script does is never seen by the next.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from types import ModuleType

ALSO_IMPORTED = ("ipykernel.kernelapp", "ipykernel.debugger", "otter", "faster_coco_eval")


class Fork:
    """As much of `subprocess.Popen` as Jupyter needs."""

    stdin = stdout = stderr = returncode = None

    def __init__(self, connection):
        self.connection, self.pid = connection, connection.recv()

    def poll(self):
        return self.wait() if self.connection.poll() else None

    def wait(self):
        if self.returncode is None:
            self.returncode = self.connection.recv()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


class WarmPython:
    """A command is `python -m MODULE ...` or `python -c CODE ...`."""

    def __init__(self):
        self.requests, theirs = multiprocessing.Pipe()
        # Threads do not survive a fork. Libraries read the other two when they are imported.
        variables = os.environ | {
            "OMP_NUM_THREADS": "1",
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            self.server = subprocess.Popen(command, env=variables, pass_fds=[theirs.fileno()])

    def start(self, command, env=None, cwd=None, files=(), **_):
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            send_handle(self.requests, theirs.fileno(), self.server.pid)
        ours.send((command[1:], dict(env or os.environ), cwd or Path.cwd(), files))
        return Fork(ours)

    def run(self, command, env=None):
        with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
            code = self.start(command, env, files=(out.name, err.name)).wait()
            return subprocess.CompletedProcess(command, code, out.read(), err.read())

    def close(self):
        self.requests.close()
        self.server.wait()


def warm_up():
    import poda_nb

    for name in poda_nb.__all__:
        getattr(poda_nb, name)
    for name in ALSO_IMPORTED:
        import_module(name)
    with TemporaryDirectory() as store:
        os.environ["PODA_NB_CACHE"] = store
        run = poda_nb.Run("smoke")
        for split in (run.dataset.source_test, *run.dataset.targets.values()):
            poda_nb.score(run, split)
        for condition in ("fog", "snow", "rain"):
            run.clip.embed_prompt(poda_nb.prompt_for(condition))


def become(connection, arguments, variables, folder, files):
    os.setsid()  # before its id is known, since Jupyter signals a kernel's whole group
    connection.send(os.getpid())
    connection.close()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for stream, file in zip((sys.stdout, sys.stderr), files):
        os.dup2(os.open(file, os.O_WRONLY), stream.fileno())
    option, program, *rest = arguments
    sys.argv = [option, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        main = sys.modules["__main__"] = ModuleType("__main__")
        exec(program, vars(main))


def forked(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def watch(connection):
    """Runs one program and reports its status, or ends it if the tests are interrupted."""
    program = forked(become, connection, *connection.recv())
    try:
        if program.sentinel in wait([connection, program.sentinel]):
            program.join()
            connection.send(program.exitcode)
    finally:
        program.kill()


if __name__ == "__main__":
    gc.disable()
    warm_up()
    gc.freeze()
    gc.enable()
    with Connection(int(sys.argv[1])) as requests, suppress(EOFError):
        while True:
            with Connection(recv_handle(requests)) as connection:
                forked(watch, connection)
