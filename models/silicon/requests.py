"""Forecasts that have been asked for, in the order in which their rows and assays came."""

from typing import NamedTuple

from furnacewatch.models.arrays import Floats, Ints

# What a forecast is for: a row's verdict, a renewal after an assay, or the scoring of an assay.
# A lesson is the scoring of an assay that is then learned.
VERDICT, RENEWAL, SCORING, LESSON = range(4)


class Requests(NamedTuple):
    purposes: Ints
    issued: Ints
    known: Ints  # when a lesson's assay came,
    actual: Floats  # and its value
