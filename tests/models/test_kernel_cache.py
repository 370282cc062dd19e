import subprocess
import sys

HEAD = "from furnacewatch.models.arrays import inlined, kernel\n"
CALLER = f"""{HEAD}from helper import step
from units import SCALE
@kernel
def twice(x):
    return step(step(x)) * SCALE
"""
RUN = "import caller; print(caller.twice(0), len(caller.twice.stats.cache_hits))"


def test_a_cached_kernel_follows_a_changed_helper_and_a_changed_constant(tmp_path):
    def run(step, scale):
        (tmp_path / "helper.py").write_text(
            f"{HEAD}@inlined\ndef step(x):\n    return x + {step}\n"
        )
        (tmp_path / "units.py").write_text(f"SCALE = {scale}")
        return subprocess.check_output([sys.executable, "-B", "-c", RUN], cwd=tmp_path).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert run(1, 1) == [b"2", b"0"]
    assert run(1, 1) == [b"2", b"1"]
    assert run(5, 1) == [b"10", b"0"]
    assert run(5, 3) == [b"30", b"0"]
