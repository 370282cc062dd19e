"""What every route works with."""

from dataclasses import dataclass, field
from threading import Lock
from typing import Annotated

from fastapi import Depends, Request

from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.console.cache import Cache, SerialCache
from furnacewatch.daemon.console.passwords import Attempts
from furnacewatch.daemon.live.status import Status


@dataclass(slots=True)
class Context:
    config: Config
    store: Store
    status: Status
    attempts: Attempts = field(default_factory=Attempts)
    tallies: Cache = field(default_factory=lambda: Cache(0.015, longest=10))  # of the queue
    walls: Cache = field(default_factory=lambda: SerialCache(0.015, longest=15))
    figures: Cache = field(default_factory=lambda: SerialCache(0.015, longest=300))
    trying: Lock = field(default_factory=Lock)  # held while a what-if runs
    searches: Cache = field(default_factory=lambda: SerialCache(0.015, longest=300))

    def reconfigure(self, config: Config) -> None:
        self.config = config
        for cache in (self.tallies, self.walls, self.figures, self.searches):
            cache.clear()


async def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Console = Annotated[Context, Depends(context_of)]
