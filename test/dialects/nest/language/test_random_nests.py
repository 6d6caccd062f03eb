import subprocess
import sys

import pytest
from support import fuzz_nests


@pytest.mark.parametrize("first_seed", [0, 10, 20, 30, 40, 50])
def test_random_schedules_agree_with_numpy(first_seed):
    command = [sys.executable, fuzz_nests.__file__, str(first_seed), "10"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.stdout.endswith("10 cases, 0 failures\n"), run.stdout + run.stderr
