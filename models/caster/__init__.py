"""Defect risk of slabs, and the ranking of the features behind it."""
