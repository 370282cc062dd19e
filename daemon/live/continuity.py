"""What a shard does when its topic is not as it left it: replaced, grown, expired or cut short."""

from furnacewatch.connectors.kafka.cluster import TopicState
from furnacewatch.daemon.live.shard import Shard


def follow_topic(shard: Shard, name: str, topic: TopicState) -> None:
    progress = shard.progress
    if progress.offsets and (progress.topic != name or topic.replaces(progress.topic_id)):
        was = f"is not {progress.topic}" if progress.topic != name else "was made anew"
        shard.explain("topic_replaced", f"topic {name} {was}; reading it from its start")
        for partition in list(progress.offsets):
            shard.rewind(partition)
        progress.topic_id, progress.first_source = topic.id, None
    elif 0 < progress.partition_count < topic.partitions:
        growth = f"grew from {progress.partition_count} to {topic.partitions} partitions"
        shard.explain("partitions_added", f"topic {name} {growth}; assets may move")
        shard.dirty = True
    if progress.offsets and topic.id not in (None, progress.topic_id):
        progress.first_source, shard.dirty = progress.source, True
    progress.topic, progress.topic_id = name, topic.id or progress.topic_id
    progress.partition_count = topic.partitions
    shard.decoder.assign(shard.partitions)


def recover_offset(shard: Shard, partition: int, low: int, high: int) -> int:
    """Where to go on reading a partition whose offsets now run from `low` to `high`."""
    offset = shard.progress.offsets.get(partition, low)
    place = f"partition {partition} of {shard.progress.topic}"
    if offset < low:
        shard.runtime.status.skipped[shard.runtime.name] += low - offset
        shard.explain("offset_expired", f"offsets {offset} to {low - 1} of {place} expired unread")
        offset = low
    elif offset > high:
        shard.explain("topic_truncated", f"{place} ends at {high}, before offset {offset}")
        shard.rewind(partition)
        offset = low
    shard.progress.offsets[partition], shard.dirty = offset, True
    return offset
