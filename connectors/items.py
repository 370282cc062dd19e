"""The words that describe an item of the queue, in the config, the store and the API alike."""

from typing import Literal, get_args

Severity = Literal["low", "medium", "high"]
Queue = Literal["process", "instrument"]
ItemStatus = Literal["open", "acknowledged", "shelved", "resolved"]
Outcome = Literal["confirmed", "false_alarm", "sensor_fault", "new_normal"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # the store holds an index into these
