import subprocess
import sys

import pytest

from rcl.base.heap import glibc

PROGRAM = """
from rcl.base.heap import keep_freed_memory, release_freed_memory

def resident():
    return int(open("/proc/self/statm").read().split()[1])

start = resident()
keep_freed_memory()
blocks = [b"x" * 2**22 for _ in range(25)]
full = resident() - start
del blocks
kept = resident() - start
release_freed_memory()
print(kept / full, (resident() - start) / full)
"""


@pytest.mark.skipif(not glibc(), reason="only glibc is steered")
def test_freed_memory_stays_until_it_is_released():
    kept, left = map(float, subprocess.check_output([sys.executable, "-c", PROGRAM]).split())
    assert kept > 0.9
    assert left < 0.1
