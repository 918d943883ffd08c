"""From a trained run to an INT8 .tflite file."""
