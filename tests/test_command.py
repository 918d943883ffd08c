from importlib.metadata import version


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"tinyasc {version('tinyasc')}\n"


def test_a_file_name_in_an_error_does_not_command_the_terminal(cli):
    assert cli("check", "\x1b[2J.tflite").err.startswith("error: \\x1b[2J.tflite")
