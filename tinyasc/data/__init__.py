"""Manifests, splits, known data sets and downloads."""
