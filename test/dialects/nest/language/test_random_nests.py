import subprocess
import sys

import pytest
from support import fuzz_nests


@pytest.mark.parametrize("first_seed", [*range(0, 120, 10), 500, 510, 71730])
def test_random_and_automatic_schedules_agree_with_numpy(first_seed):
    command = [sys.executable, fuzz_nests.__file__, str(first_seed), "10"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.stdout.endswith("10 cases, 0 failures\n"), run.stdout + run.stderr
