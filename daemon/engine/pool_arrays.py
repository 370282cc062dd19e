"""The state of a pool's members side by side, and the kernels that take their rows through it."""

from typing import Any

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.pooled import Place, Recent
from furnacewatch.daemon.engine.clock import Ticks, advance, new_clock
from furnacewatch.daemon.engine.members import MemberState
from furnacewatch.models.arrays import Array, Flags, Floats, Ints, kernel
from furnacewatch.models.detect.norms import Norms, Relations
from furnacewatch.models.detect.sensors import Health, blank_sensors, check_sensors


class PoolArrays:
    """Each array has a slot for each member. The member's own arrays are views of its slot."""

    def __init__(self, slots: int, channels: Channels, relations: Relations) -> None:
        def many(one: Any) -> Array:
            return np.zeros((slots, *one.shape), one.dtype)

        self._relations, count = relations, len(channels)
        self.clocks, self.sensors = many(new_clock()), many(blank_sensors(len(channels.names)))
        self.norms = Norms._make(map(many, Norms.blank(count)))
        self.recent = Recent._make(map(many, Recent.blank(count)))
        self.factors, self.bounds = np.ones((slots, count), np.float32), many(channels.bounds)

    def __len__(self) -> int:
        return len(self.clocks)

    def hold(self, slot: int, state: MemberState) -> Place:
        """Move a member's arrays here."""

        def held(table: Any, own: Any) -> Any:
            table[slot] = own
            return table[slot]

        count = self.factors.shape[1]
        state.clock = held(self.clocks, state.clock)
        state.alarms.sensors = held(self.sensors, state.alarms.sensors)
        state.norms = Norms._make(map(held, self.norms, state.norms or Norms.blank(count)))
        state.recent = Recent._make(map(held, self.recent, state.recent or Recent.blank(count)))
        own = state.norms, state.recent, self.factors[slot], self.bounds[slot]
        return Place(*own, self._relations)


@kernel
def tick_each(
    clocks: Any, slots: Ints, times: Ints, backfill: Flags, records: bool, numbers: Ints, out: Ticks
) -> None:
    """`numbers` gets each row's number among its member's rows."""
    for row in range(len(slots)):
        at, clock = slice(row, row + 1), clocks[slots[row]]
        numbers[row] = clock[0].rows
        own = Ticks(
            out.fresh[at], out.timely[at], out.wrong[at], out.steps[at], out.elapsed[at],
            out.behind[at], out.silent_since[at],
        )  # fmt: skip
        advance(clock, times[at], backfill[at], records, own)


@kernel
def check_sensors_of_each(
    order: Ints,
    slots: Ints,
    values: Floats,
    times: Ints,
    ticks: Ticks,
    continuous: bool,
    blast: int,
    running_above: float,
    bounds: Any,
    sensors: Any,
    failed: Flags,
    out: Health,
) -> None:
    """`order` brings each member's rows together, which keeps its sensors in the cache.

    `failed` is set for each member that has a sensor's fault.
    """
    for row in order:
        at, slot = slice(row, row + 1), slots[row]
        own = Health(
            out.readings[at], out.sound[at], out.faults[at], out.since[at], out.running[at],
            out.unsure[at],
        )  # fmt: skip
        failed[slot] |= check_sensors(
            values[at], times[at], ticks.steps[at], ticks.timely[at], continuous, blast,
            running_above, bounds[slot], sensors[slot], own,
        )[1]  # fmt: skip
