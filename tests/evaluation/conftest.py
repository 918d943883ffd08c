import logging

import pytest

from tests.tones import write_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "tones.tflite")


@pytest.fixture
def notes(caplog):
    """What the product has told the user on standard error."""
    caplog.set_level(logging.INFO, "tinyasc")
    return caplog
