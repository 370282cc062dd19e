"""The commands that run the daemon."""

import gc
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()
ConfigFile = Annotated[Path, typer.Option(metavar="FILE", help="The config file.")]
DEFAULT_CONFIG = Path("config.yaml")
_GRACE_SECONDS = 2
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Chooses the simulated plant.")]


@commands.command()
def demo(
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="N", help="The console's port.")
    ] = 8750,
    seed: Seed = 0,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the demo's config, and stop.")
    ] = False,
) -> None:
    """Watch a simulated plant. It needs no Kafka, database or config."""
    stop = _prepare(quiet=True)
    import yaml

    from furnacewatch.connectors.kafka.embedded import EmbeddedBroker
    from furnacewatch.daemon.config.loading import Config, validate
    from furnacewatch.daemon.console import serve
    from furnacewatch.daemon.live import daemon
    from furnacewatch.daemon.live.demo import create_topics, demo_config, feeds, stream

    plant = feeds(seed)
    if print_config:
        shown = demo_config(plant, "localhost:9092", "sqlite:///furnacewatch.db", port)
        typer.echo(yaml.safe_dump(shown, sort_keys=False, default_flow_style=None))
        return
    broker = EmbeddedBroker()
    with _throwaway_folder(stop) as folder:
        store = f"sqlite:///{folder}/demo.db"
        config = validate(Config, demo_config(plant, broker.bootstrap, store, port))
        create_topics(plant, config.kafka_properties(), stop)
        simulator = threading.Thread(target=stream, args=(plant, config.kafka_properties(), stop))

        def begin() -> None:
            simulator.start()
            typer.echo(
                "A simulated plant is streaming. It starts two weeks ago and catches up.\n"
                f"  Console  http://127.0.0.1:{port}/\n"
                f"  Metrics  http://127.0.0.1:{port}/metrics\n"
                "Allow half a minute for the first models. After an install, it first compiles\n"
                "for about a minute, and shows no rows. Ctrl-C stops it, and keeps nothing."
            )

        daemon.run(config, serve, stop, on_listening=begin)


@commands.command()
def run(
    config: ConfigFile = DEFAULT_CONFIG,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Also log what the Kafka client says.")
    ] = False,
) -> None:
    """Watch the topics of a config until stopped. SIGHUP reads the config again."""
    stop = _prepare(verbose=verbose)
    from furnacewatch.daemon.cli import logs
    from furnacewatch.daemon.config.loading import load_config

    settings = load_config(config)
    from furnacewatch.daemon.console import serve
    from furnacewatch.daemon.live import daemon
    from furnacewatch.daemon.live.reloading import Reloader

    reloader = Reloader(config, settings)
    if hasattr(signal, "SIGHUP"):  # Windows has only `furnacewatch reload`
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reloader.on_signal).start())
    logs.tell_of_compiling()
    daemon.run(settings, serve, stop, reloader=reloader)


@commands.command()
def simulate(config: ConfigFile = DEFAULT_CONFIG, seed: Seed = 0) -> None:
    """Send the demo's plant to the Kafka of a config. See `demo --print-config`."""
    stop = _prepare()
    from furnacewatch.daemon.config.loading import load_config
    from furnacewatch.daemon.live.demo import create_topics, feeds, stream

    settings = load_config(config)
    settings.require_streams()
    plant, kafka = feeds(seed), settings.kafka_properties()
    create_topics(plant, kafka, stop)
    stream(plant, kafka, stop)


@contextmanager
def _throwaway_folder(stop: threading.Event) -> Iterator[str]:
    """For work that keeps nothing. Once told to stop, the process ends even in mid-compilation."""

    def cut_short() -> None:
        stop.wait()
        if not ended.wait(_GRACE_SECONDS):
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(0)

    ended = threading.Event()
    with tempfile.TemporaryDirectory(prefix="furnacewatch-demo-") as folder:
        threading.Thread(target=cut_short, daemon=True).start()
        try:
            yield folder
        finally:
            ended.set()
            stop.set()


def _prepare(*, verbose: bool = False, quiet: bool = False) -> threading.Event:
    """Returns the flag that SIGTERM and Ctrl-C set. An exception would lose a poll."""
    from furnacewatch.daemon.cli import logs

    # A poll is too small to be worth handing between threads.
    os.environ["POLARS_MAX_THREADS"] = "1"
    # Each Kafka message is a tracked object, so at the usual threshold every poll would collect.
    gc.set_threshold(50_000, 20, 100)
    # The console and the main loop each wait this long whenever the other holds the GIL.
    sys.setswitchinterval(0.001)
    logs.configure(verbose=verbose, quiet=quiet)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
