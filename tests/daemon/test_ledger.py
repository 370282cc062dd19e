"""What the ledger remembers of an asset goes with the asset."""

from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.status import AssetStatus
from tests.alarms.staves import calm, watch


def test_nothing_is_kept_of_a_name_that_was_forgotten():
    def written():
        asset = pipeline.asset("default")
        return ledger.asset_row(asset, AssetStatus.of(asset))["figures"]["written"]

    pipeline = watch(calm(2)).pipeline
    ledger = Ledger("wall", pipeline.settings)
    assert written() > 0
    del pipeline.assets["default"]
    assert written() == 0
