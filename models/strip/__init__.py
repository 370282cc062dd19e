"""Coil clusters by kernel entropy component analysis (KECA)."""
