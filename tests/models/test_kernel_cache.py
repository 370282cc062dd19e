import subprocess
import sys

HEAD = "from furnacewatch.models.arrays import kernel\n"
CALLER = f"{HEAD}from helper import step\n@kernel\ndef twice(x):\n    return step(step(x))\n"
RUN = """
import sys, caller
print(caller.twice(0), len(caller.twice.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_opens_without_the_compiler_and_follows_a_changed_helper(tmp_path):
    def run(step):
        (tmp_path / "helper.py").write_text(f"{HEAD}@kernel\ndef step(x):\n    return x + {step}\n")
        return subprocess.check_output([sys.executable, "-B", "-c", RUN], cwd=tmp_path).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert run(1)[:2] == [b"2", b"0"]
    assert run(1) == [b"2", b"1", b"False"]
    assert run(5)[:2] == [b"10", b"0"]
