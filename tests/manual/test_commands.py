"""The manual's `sh` and `python` blocks, run in order among the files that they name.

A `toml` block whose first line is `# NAME.toml` is saved under that name. Training lasts one epoch,
and outside `TRAINING_PAGES` the command stops when it has checked its settings and its data.
`Terminal` has a method for each program, which says what is only parsed or looked up.
"""

import importlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest
import soundfile
import typer

import tinyasc
from tests import layouts
from tests.manual.pages import PAGES, ROOT, blocks, each
from tinyasc.cli.main import app
from tinyasc.data import downloads
from tinyasc.data.catalogue import DATASETS
from tinyasc.runs import open_run
from tinyasc.settings.training import TrainSettings
from tinyasc.training.start import SHIPPED

TRAINING_PAGES = ("README.md", "detectors.md")
CLASSES = ("dog", "rain", "background")
RUNNABLE = [page for page in PAGES if {"sh", "python"} & {kind for kind, _ in blocks(page)}]


@pytest.fixture(scope="module")
def placeholders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placeholders")
    with chdir(folder):
        layouts.class_folders(Path("recordings"), CLASSES, files=5)
        layouts.class_folders(Path("microphones"), ["phones"], files=2, seconds=0.01)
        layouts.class_folders(Path("evaluation-set"), ["audio"], files=2)
        layouts.write_sound(Path("dog.wav"), 0, seconds=2)
        layouts.write_sound(Path("night.wav"), 1, seconds=5)
        layouts.class_folders(Path("sounds"), ["doorbell"], files=3)
        for name in ("ring", "marked/day", "house/day", "ambience/day"):
            layouts.write_sound(Path(f"{name}.wav"), int("house" in name), seconds=2)
        layouts.write_lines(Path("marked/day.txt"), ["0\t1\tdoorbell"])
        # A folder comes before the known data set of its name.
        for name in ("esc10", "esc50", "tau2022"):
            getattr(layouts, name)(Path(name))
        tinyasc.train(
            "recordings", model="convsep", filters=4, sample_rate=16000, epochs=1, out="runs/first"
        )
        shutil.copytree("runs/first", "runs/second")
        tinyasc.export("runs/first", output="model.tflite")
        shutil.copy("model.tflite", "birds.tflite")
    return folder


@pytest.fixture
def terminal(placeholders, tmp_path, monkeypatch, cli):
    shutil.copytree(placeholders, tmp_path, dirs_exist_ok=True)
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(downloads, "fetch", lambda url, *_, **__: pytest.fail(f"fetched {url}"))
    monkeypatch.setattr(tinyasc, "train", partial(tinyasc.train, epochs=1))
    # The emulator is most of a report's time, and has tests of its own.
    monkeypatch.setattr("tinyasc.reports.measurements._MOST_EMULATED_MACS", 0)
    return Terminal(cli, monkeypatch)


def parse(arguments):
    """The name and values of a `tinyasc` command, or its usage error. Nothing is run."""
    command, names, rest = typer.main.get_command(app), [], list(arguments)
    while hasattr(command, "commands"):
        names.append(rest.pop(0))
        command = command.commands[names[-1]]
    return " ".join(names), command.make_context("tinyasc", rest).params


def copy_of_the_first_run(_prepared, out, _on_folder):
    return open_run(shutil.copytree("runs/first", out) if out else "runs/first").result


class Terminal:
    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch, self.trains = cli, monkeypatch, True

    def enter(self, line):
        """One command, which may have a `|` before it and a `>` or `&` after it."""
        words = shlex.split(line, comments=True)
        while "|" in words:
            self.call(*words[: words.index("|")])
            words = words[words.index("|") + 1 :]
        if ">" in words:
            *words, _, file = words
            Path(file).write_text(self.call(*words), "utf-8")
        elif words:
            self.call(*(word for word in words if word != "&"))

    def call(self, program, *words):
        rule = getattr(self, Path(program).name.rstrip("0123456789."), None)
        assert rule, f"the manual runs {program}, which has no rule here"
        expanded = ([*map(str, Path().glob(word))] if "*" in word else [word] for word in words)
        return rule(*(word for matches in expanded for word in matches))

    def tinyasc(self, *arguments):
        """What needs a server, a microphone or minutes is only parsed, and sweeps only listed."""
        name, values = ("", {}) if arguments[-1] in ("--help", "--version") else parse(arguments)
        if values.get("scheduler") or name == "listen":
            return ""
        if name == "pretrain":
            return shutil.copy(SHIPPED / "earnet-m.npz", values["output"])
        if name == "data download" and values["name"] != "demo":
            assert values["name"] in DATASETS
            return ""
        if name == "cross-validate":
            chosen = {key: values[key] for key in ("model", "recipe", "simpf") if values[key]}
            TrainSettings.from_options(chosen)
            return ""
        if name == "train" and values["out"]:
            shutil.rmtree(values["out"], ignore_errors=True)  # the page makes this run itself
        shorter = {"train": ["--epochs", 1], "sweep": ["--dry-run"], "benchmark": ["--runs", 2]}
        on_target = values.get("target", "host") != "host"
        with self.monkeypatch.context() as patch:
            if name == "train" and not self.trains:
                patch.setattr("tinyasc.training.run.train_prepared", copy_of_the_first_run)
            outcome = self.cli(*arguments, *([] if on_target else shorter.get(name, [])))
        assert outcome.status == 0 and outcome.out, f"{shlex.join(arguments)}\n{outcome.err}"
        return outcome.out

    def arecord(self, *_):
        """A recorder is replaced by what it would send: here a WAV stream."""
        self._pipe(Path("dog.wav").read_bytes())

    def parec(self, *_):
        self._pipe(soundfile.read("night.wav", dtype="int16")[0].tobytes())

    def _pipe(self, content):
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))

    def cmake(self, *arguments):
        if not all(map(shutil.which, ("cmake", "arm-none-eabi-gcc", "qemu-system-arm"))):
            pytest.skip("install cmake, gcc-arm-none-eabi and qemu-system-arm")
        subprocess.run(["cmake", *arguments], check=True, stdin=subprocess.DEVNULL, timeout=300)

    def dask(self, role, *arguments):
        """Parsed by Dask's own command."""
        importlib.import_module(f"distributed.cli.dask_{role}").main.make_context(
            role, [*arguments]
        )

    def make(self, *arguments):
        """Planned, not run."""
        subprocess.run(["make", "--dry-run", "--directory", ROOT, *arguments], check=True)

    def python(self, *arguments):
        """A benchmark is not run, but it must exist and know its options."""
        if arguments[:2] == ("-m", "venv"):
            return
        script = f"{arguments[1].replace('.', '/')}.py" if arguments[0] == "-m" else arguments[0]
        source = (ROOT / script).read_text("utf-8")
        assert all(f'"{word}"' in source for word in arguments if word.startswith("--"))

    def pip(self, *arguments):
        """Nothing is installed, but an extra must exist."""
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        for extra in re.findall(r"\[(\w+)\]", " ".join(arguments)):
            assert extra in extras["optional-dependencies"]


@each(RUNNABLE)
def test_the_examples_run(page, terminal):
    names, terminal.trains = {}, page.name in TRAINING_PAGES
    for language, text in blocks(page):
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                terminal.enter(line)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml" and (named := re.match(r"# (\S+\.toml)\n", text)):
            Path(named[1]).write_text(text, "utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "tinyasc predict absent.wav --model model.tflite",
        "tinyasc cross-validate --fold 1",
        "tinyasc data download esc11",
        "tinyasc sweep absent.toml",
        "python benchmarks/absent.py",
        "make absent",
        "curl --version",
    ],
)
def test_a_wrong_example_fails(line, terminal):
    with pytest.raises((AssertionError, OSError, subprocess.SubprocessError, typer.TyperException)):
        terminal.enter(line)
