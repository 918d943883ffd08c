"""C99 from a .tflite file: the network, and the front end that feeds it from PCM."""
