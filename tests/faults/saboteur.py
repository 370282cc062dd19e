"""The daemon, with a fault planted from the environment. It takes the usual arguments.

SABOTAGE is `STEP:WHEN:CALL:ACT`: at that call of a step in STEPS, `before` or `after` it runs,
the process does one of ACTS. A fault in `fit` is planted in the fit processes alone.
No items are joined into a flood's summary, so that each can be traced to its receiver.
"""

import itertools
import os
import pkgutil
import signal
import sys
import time

from furnacewatch.daemon.cli import main

COMMAND = [sys.executable, "-m", "tests.faults.saboteur"]
STEPS = {
    "confirm": "daemon.live.output_topics:OutputTopics.confirm",
    "changes": "daemon.live.ledger:Ledger.write_changes",
    "inbox": "daemon.live.inbox_reader:InboxReader.deliver_new",
    "relay": "daemon.live.relay:Relay.save",
    "committed": "daemon.live.asset_shard:AssetShard.committed",
    "mirror": "connectors.kafka.reader:Reader.mirror",
    "begin_generation": "daemon.live.shard:Shard.begin_checkpoint",
    "snapshot": "connectors.store.shards:ShardRecord.save_snapshot",
    "end_generation": "daemon.live.shard:Shard.end_checkpoint",
    "start_fit": "daemon.engine.lifecycle:Lifecycle._start_fit",
    "handover": "daemon.engine.lifecycle:Lifecycle._settle",
    "notify": "daemon.live.notify.notifier:Notifier._settle",
    "forward": "connectors.store.item_changes:drop",
    "fit": "daemon.engine.fits:run_fit",
    "judge": "daemon.monitors.profile.watcher:ProfileWatcher.judge",
}
ACTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(3600),
    "dawdle": lambda: time.sleep(8),
    "raise": lambda: 1 / 0,
}


def plant(step, when, call, act):
    module, path = STEPS[step].split(":")
    *owner, name = path.split(".")
    owner = pkgutil.resolve_name(f"furnacewatch.{module}:{'.'.join(owner)}")
    original, calls = getattr(owner, name), itertools.count(1)

    def sabotaged(*arguments, **options):
        due = next(calls) == int(call)
        if due and when == "before":
            ACTS[act]()
        result = original(*arguments, **options)
        if due and when == "after":
            ACTS[act]()
        return result

    setattr(owner, name, sabotaged)


os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
fault = os.environ.get("SABOTAGE", "")
if fault and fault.startswith("fit:") == (__name__ == "__mp_main__"):
    plant(*fault.split(":"))

if __name__ == "__main__":
    pkgutil.resolve_name("furnacewatch.daemon.live.notify.policy").FLOOD_ITEMS = sys.maxsize
    main()
