"""The trials of purity.py."""
