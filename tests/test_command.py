import subprocess
import sys
from importlib.metadata import version


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"tinyasc {version('tinyasc')}\n"


def test_a_file_name_in_an_error_does_not_command_the_terminal(cli):
    assert cli("check", "\x1b[2J.tflite").err.startswith("error: \\x1b[2J.tflite")


INTERRUPTED_IN_A_FINALISER = """
import signal, time
from tinyasc.cli.main import app, main

class Litter:
    def __del__(self):
        raise KeyboardInterrupt

@app.command()
def work():
    Litter()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def test_ctrl_c_in_a_finaliser_still_ends_the_command():
    command = [sys.executable, "-c", INTERRUPTED_IN_A_FINALISER, "work"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
