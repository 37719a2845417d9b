"""Stubs generated from protos/grainsort/v1 by protos/generate.py."""
