"""The layers that a graph is lowered to. Each works on a few rows at a time, in steps.

A layer's C is in the template that it names.
"""
