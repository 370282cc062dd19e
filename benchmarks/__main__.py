"""Time furnacewatch through each interface, beside its peers. With no part named, all run."""

import argparse
import pkgutil

from benchmarks.timing import show

PARTS = {
    "standard": ("throughput:standard", "the standard load, beside four peer loops"),
    "apache": ("throughput:apache", "the same on Apache Kafka, and beside Quix Streams"),
    "monitors": ("throughput:monitors", "16 monitors of 4 assets, while Prometheus scrapes"),
    "shapes": ("throughput:shapes", "other counts of channels and assets, and untidy rows"),
    "delay": ("delay:timings", "record to verdict, a restart, and idling"),
    "formats": ("formats:timings", "the wire formats"),
    "kinds": ("kinds:timings", "the silicon, caster, strip and fleet monitors"),
    "replay": ("replay:timings", "files through the command line"),
    "first": ("replay:first", "the first replay after an install, which compiles"),
    "large": ("replay:large", "the memory of a replay of ten million rows"),
    "estimators": ("estimators:timings", "the Python API"),
    "console": ("console:timings", "pages, the API, metrics and the client commands"),
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    for name, (_, about) in PARTS.items():
        parser.add_argument(f"--{name}", action="store_true", help=about)
    parser.add_argument("--rounds", type=int, default=3, help="each gives one ratio (default: 3)")
    options = parser.parse_args()
    for name in [name for name in PARTS if getattr(options, name)] or PARTS:
        function, about = PARTS[name]
        print(f"\n{about[0].upper()}{about[1:]}\n", flush=True)
        show(pkgutil.resolve_name(f"benchmarks.{function}")(options.rounds))


if __name__ == "__main__":
    main()
