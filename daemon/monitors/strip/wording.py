"""What an item says of a screened coil."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.journal import Finding
from furnacewatch.daemon.alarms.trail import plain
from furnacewatch.daemon.monitors.strip.flags import Flag
from furnacewatch.daemon.monitors.strip.settings import COIL_TEST
from furnacewatch.models.strip.coils import Coils
from furnacewatch.models.strip.screen import Screen, Screening

_RANGE = 2  # deviations to each side, which hold about 19 coils in 20


@dataclass(slots=True)
class Wording:
    screen: Screen
    coils: Coils
    seen: Screening
    channels: Channels
    grade_names: dict[int, str]
    _ranges: dict[tuple[int, int], list[tuple[float | None, ...]]] = field(default_factory=dict)

    def resembles(self, row: int, cluster: int) -> str:
        """The grade of that cluster which the coil is most like, or else the cluster itself."""
        grade = self.screen.likeliest_grade(self.coils.values[row], cluster)
        return self.grade_names.get(grade or 0) or f"cluster {self.screen.ids[cluster]}"

    def coil_test(self, row: int, flag: Flag, blamed: list[int]) -> Finding:
        grade, cluster = self.coils.grades.item(row), self.seen.declared.item(row)
        cluster = cluster if cluster >= 0 else self.seen.nearest.item(row)
        named = grade in self.screen.grade_values and grade in self.grade_names
        usual = self.grade_names[grade] if named else f"cluster {self.screen.ids[cluster]}"
        values, (centres, scales) = self.coils.values[row], self.screen.usual(grade, cluster)
        quote, names = self.channels.quote, self.channels.names
        readings = "; ".join(
            f"{names[at]} is {quote(at, values.item(at))}, against "
            f"{quote(at, centres.item(at), scales.item(at))}"
            for at in blamed
            if math.isfinite(values.item(at) + centres.item(at))
        )
        subject = f"Coil {flag.coil}" if flag.coil else "This coil"
        subject += f", declared as {flag.grade}," if flag.grade else ""
        summary = f"{subject} {self._why(row, flag.reason)}."
        summary += f" Its {readings} for {usual}." if readings else ""
        deviations = ((values - centres) / scales).clip(-1e6, 1e6).round(1) + 0.0  # never -0
        if (grade, cluster) not in self._ranges:
            columns = centres, centres - _RANGE * scales, centres + _RANGE * scales
            self._ranges[grade, cluster] = list(zip(*map(plain, columns), strict=True))
        ranges, own, sizes = self._ranges[grade, cluster], plain(values), deviations.tolist()
        table = [
            {
                "input": names[at],
                "this coil": own[at],
                f"usual for {usual}": ranges[at][0],
                "usual from": ranges[at][1],
                "usual to": ranges[at][2],
                "deviations": sizes[at] if sizes[at] == sizes[at] else None,
            }
            for at in (-np.abs(deviations)).argsort(kind="stable").tolist()
        ]
        evidence: dict[str, Any] = {"summary": summary, "inputs": table}
        score = max(self.seen.declared_doubts.item(row), 1.0)
        return Finding(COIL_TEST, score, [names[at] for at in blamed], evidence=evidence)

    def _why(self, row: int, reason: str) -> str:
        placed = self.seen.placed
        if reason == "far":
            return "is unlike any that the mill rolls"
        if reason == "off_grade":
            cluster = (placed.labels if self.seen.strayed[row] else self.seen.nearest).item(row)
            return f"looks like {self.resembles(row, cluster)}"
        pair = (self.resembles(row, it.item(row)) for it in (placed.labels, placed.runners_up))
        both = list(dict.fromkeys(pair))
        return f"lies between {' and '.join(both) if both[1:] else f'two clusters of {both[0]}'}"
