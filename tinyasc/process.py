"""Settings for a process that is tinyasc's alone. A user's own Python is left as it is."""

import atexit
import gc
import os


def tune_process() -> None:
    """Takes seconds off every start and end with TensorFlow."""
    # Lists of clips and TensorFlow's graphs are millions of objects that stay; do not rescan them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # TensorFlow would also import Keras 3, and with that Matplotlib and scikit-learn.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
