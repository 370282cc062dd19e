"""Rows and labels that are all known at once, as a file's are."""

from dataclasses import dataclass, field

from furnacewatch.connectors.batch import Batch
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables.batches import filled


@dataclass(slots=True)
class Recording:
    """Both batches are in file order. `positions` and `Reject.offset` count the data rows."""

    lazy_rows: Batch  # `rows`, whose values may be good only for `take`
    labels: Batch | None = None  # in the columns of `settings.label_layout()`
    notes: list[str] = field(default_factory=list)  # what reading assumed or left out

    @property
    def rows(self) -> Batch:
        """In the columns of `settings.layout()`."""
        return filled(self.lazy_rows)

    def between(self, since: int, until: int) -> "Recording":
        """Only the rows and labels of a period, both ends included."""

        def cut(batch: Batch) -> Batch:
            kept = batch.take((batch.times >= since) & (batch.times <= until))
            kept.rejects = [it for it in batch.rejects if it.time and since <= it.time <= until]
            return kept

        if not len(rows := cut(self.lazy_rows)):
            raise InputError("no row lies between --since and --until")
        return Recording(rows, None if self.labels is None else cut(self.labels), self.notes)
