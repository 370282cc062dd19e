"""Output for a broker that never answers."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from furnacewatch.connectors.kafka.writer import Record
from furnacewatch.connectors.packing import unpack
from furnacewatch.connectors.store import unsent
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.config.loading import Config, validate
from furnacewatch.daemon.live import output_topics
from furnacewatch.daemon.live.status import Status
from tests.servers.process import free_port


@pytest.mark.parametrize(("setting", "free"), [(None, 10**10), ("10GB", 10**12)])
def test_a_topic_that_hangs_is_waited_for_once_and_stored_while_there_is_room(
    tmp_path, monkeypatch, setting, free
):
    def commit(*keys):
        sending.tend()
        sending.writers["out"].send([key.upper() for key in keys], list(keys))
        sending.confirm()
        with store.write() as connection:
            sending.save(connection)
            stored = unsent.oldest(connection, "out", 9)
        return [record for row in stored for record in unpack(row.content, list[Record])]

    monkeypatch.setattr(output_topics, "_PATIENCE_SECONDS", 0.2)
    kafka = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    wall = {"kind": "profile", "channels": ["a"], "output": "out"}
    document = {"kafka": kafka, "retention": {"unsent": setting}, "monitors": {"wall": wall}}
    config, status = validate(Config, document), Status(1)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    cluster = SimpleNamespace(problems={}, topics={"out"})
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store:
        prepare(store)
        with closing(output_topics.OutputTopics(config, store, cluster, status)) as sending:
            assert commit(b"a", b"b") == [Record(b"a", b"A"), Record(b"b", b"B")]
            monkeypatch.delattr("furnacewatch.connectors.kafka.writer.Producer")
            status.unsent_bytes["out"] = 10**10 - 1
            assert [it.key for it in commit(b"c")] == [b"a", b"b", b"c"]
            status.unsent_bytes["out"] += 1
            assert len(commit(b"d", b"e")) == 3
    status.set_problems([])
    assert (status.dropped, "records are dropped" in status.problems[0]) == ({"out": 2}, True)
