"""From an int8 graph to C."""
