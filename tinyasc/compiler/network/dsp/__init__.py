"""Convolution kernels in Thumb-2 assembly, for cores with the DSP extension."""
