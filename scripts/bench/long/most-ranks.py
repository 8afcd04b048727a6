"""Merging a simulated run of 32,768 ranks."""

from ranks import show

show(32768, limit_mib=None, beside_release=False)
