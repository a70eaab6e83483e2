"""Damage the models that the tests make, then load, optimize and run them. See docs/reliability.md."""

import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY / "tests"))
