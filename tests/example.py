"""The example package, installed from its own wheel."""

import subprocess
import sys

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "own-models"


def install_example(target):
    """Python finds it where `target` is on its path."""
    wheels = target / "wheels"
    build = ("build", "--no-isolation", "--wheel", "--outdir", wheels, EXAMPLE)
    subprocess.run([sys.executable, "-m", *build], check=True, capture_output=True)
    install = ("pip", "install", "--no-index", "--no-deps", "--target", target)
    subprocess.run([sys.executable, "-m", *install, *wheels.iterdir()], check=True)
