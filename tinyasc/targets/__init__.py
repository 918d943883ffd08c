"""Toolchains, emulated cores and packages for build systems."""
