"""The ends of time, in epoch milliseconds. A real stamp can be added to either without overflow."""

NEVER = -(2**62)  # before every stamp: the time of what has not happened yet
FOREVER = 2**62  # after every stamp, and more than any count
