"""Korning's 1994 algorithm and its experiments.

Section numbers are the paper's. docs/study.md lists what was chosen where the paper is unclear.
"""
