"""Decoding and log-mel features."""
