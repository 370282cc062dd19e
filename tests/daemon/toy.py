"""The smallest monitor kind: its model is a mean. It lets tests script the lifecycle."""

from dataclasses import dataclass, field

import numpy as np

from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.watcher import MONITORING, CannotFitError, DriftRule, Watcher


@dataclass
class Memory:
    recent: list[float] = field(default_factory=list)
    usable: int = 0
    labels: list[tuple[int, int]] = field(default_factory=list)  # its time, and rows before it


class Toy(Watcher):
    memory_type = training_type = Memory
    model_type = float
    columns = {}  # noqa: RUF012

    def blank_memory(self):
        return Memory()

    def judge(self, rows):
        if (rows.values == 666).any():
            raise ArithmeticError("a bug")
        scored = rows.states == MONITORING
        rows.scores[scored] = np.abs(rows.values[scored, 0] - (self.model or 0)) / 10
        usable = rows.values[rows.fresh & (rows.states <= MONITORING), 0].tolist()
        self.memory.recent = (self.memory.recent + usable)[-10:]
        self.memory.usable += len(usable)

    def usable_rows(self):
        return self.memory.usable

    def training(self):
        return self.memory

    @staticmethod
    def fit(settings, training, seed):
        if training.recent[-1] < 0:
            raise CannotFitError("negative readings")
        return float(np.mean(training.recent))

    def measure(self, model):
        return {"error": float(np.abs(np.subtract(self.memory.recent, model)).mean())}

    def rules(self):
        return [DriftRule("error", "higher", share=0.5, margin=1, detector=True)]

    def contest(self, challenger, incumbent):
        new, old = (self.measure(model)["error"] for model in (challenger, incumbent))
        return new < old, f"error {old:g} -> {new:g}"

    def label(self, label, now):
        self.memory.labels.append((label.time, self.memory.usable))


def settings(**changes):
    drift = {"window": 10, "patience": 2, "handover": 5, "cooldown": 1}
    return MonitorSettings(
        **{"kind": "toy", "channels": ["x"], "warmup": 20, "drift": drift} | changes
    )
