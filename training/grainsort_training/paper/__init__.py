"""Korning's 1994 algorithm, its experiments, and the study that repeats them.

Section numbers are the paper's. docs/study.md lists what was chosen where the paper is unclear.
"""
