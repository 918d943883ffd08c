"""Toolchains, the emulated core, and the C library's packages for build systems."""
