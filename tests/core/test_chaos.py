import os
import shutil
import sys

import pytest

from tests.harness import ROOT


def test_the_short_form_of_the_chaos_script(project):
    if os.geteuid() or not shutil.which("bindfs"):
        pytest.skip("two mounts of one directory need root and bindfs")
    sizes = ["--cases", 600, "--workers", 8, "--kills", 25, "--timeout", 500]
    said = project.run(sys.executable, ROOT / "scripts/chaos.py", *sizes, timeout=590).stdout
    assert "0 lost, 0 reruns of a done case, 0 overlaps, 0 orphans" in said
