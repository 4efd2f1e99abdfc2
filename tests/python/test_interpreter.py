"""Signals, threads, forks and exits, each in an interpreter of its own."""

import signal
import subprocess
import sys

import pytest
from harness import ENDLESS, TINY

import pellucid


@pytest.mark.parametrize(
    "call",
    [
        f"model.generate('Hi', **{ENDLESS})",
        f"model.generate_many(['Hi', 'Bye'], **{ENDLESS})",
        f"model.stream('Hi', **{ENDLESS}).reply()",
        # This waits for ever for a stage that never returns.
        "stuck = model.stream('Hi', stages=[stick]); stuck_in.wait(); stuck.reply()",
    ],
)
def test_ctrl_c_is_answered_and_the_model_goes_on(python, call):
    # The timer's thread can only send the signal if the call has let go of the GIL.
    program = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stuck_in, released = threading.Event(), threading.Event()
        def stick(logits, tokens):
            stuck_in.set()
            released.wait()
            raise ValueError
        try:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            released.set()
            print(model.generate("Hi", choice=["alive"]))
    """
    assert python(program) == "alive\n"


@pytest.mark.parametrize("stage", ["logits", "time.sleep(0.001) or logits", "time.sleep(1000)"])
def test_python_exits_cleanly_with_work_in_flight(python, stage):
    program = f"""
        import threading, time
        running = threading.Event()
        def stage(logits, tokens):
            running.set()
            return {stage}
        def score():
            while True:
                model.score("Hi there")
        threading.Thread(target=lambda: model.generate("Hi", **{ENDLESS}), daemon=True).start()
        threading.Thread(target=score, daemon=True).start()
        stream = model.stream("Hi", stages=[stage], **{ENDLESS})
        running.wait()
        print("leaving")
    """
    assert python(program) == "leaving\n"


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_is_told_to_load_its_own_model(python):
    program = """
        import os, warnings
        warnings.simplefilter("ignore")
        if os.fork() == 0:
            try:
                model.generate("Hi")
            except pellucid.GenerationError as error:
                print("fork" in str(error), pellucid.Model().generate("Hi", choice=["own"]), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(program) == "True own\n"


def test_the_package_brings_the_command():
    def command(*args):
        return subprocess.run([sys.executable, "-m", "pellucid", *args], capture_output=True, check=False)

    assert command("--version").stdout.decode() == f"pellucid {pellucid.__version__}\n"
    assert command("run", "Hi", "-m", TINY, "--top-p", "7").returncode == 2


def test_ctrl_c_ends_the_command():
    command = [sys.executable, "-m", "pellucid", "run", "Hi", "-m", TINY, "--threads", "1", "--ignore-eos"]
    command += ["--max-tokens", str(10**9), "--context-overflow", "drop_oldest", "--context", "256"]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=as_in_a_terminal) as process:
        try:
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode in (-signal.SIGINT, 130)
