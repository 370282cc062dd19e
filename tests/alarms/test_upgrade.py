"""What the alarms take over from release 0.2.0."""

from furnacewatch.daemon.alarms import upgrade
from furnacewatch.daemon.alarms.journal import Finding
from tests.alarms.staves import calm, feed, minutes, settings, spans
from tests.monitors.harness import Driver


def test_an_ongoing_item_goes_on_though_the_asset_is_days_old():
    values, driver = calm(3200), Driver(settings())
    values[3000:, 1] += 30
    feed(driver, values, 0, 3000)
    watcher, times = driver.watcher(), minutes(3000).tolist()
    finding = Finding("hot_spot", 17.0, ["L6_B"], evidence={"summary": "L6_B is hot."})
    watcher.journal.report("local:L6_B", times[2950], finding)
    upgrade.adopt(watcher.alarms, watcher.journal.open["local:L6_B"], times[-1])
    feed(driver, values, 3000)
    assert spans(driver, "hot_spot") == [(2950, None)]
