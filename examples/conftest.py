"""Lets each test here import the program beside it, as pytest's default import mode would."""

import sys
from pathlib import Path

sys.path += sorted({str(test.parent) for test in Path(__file__).parent.glob("*/test_*.py")})
