"""Run two replicas of `netctl run` through churn and faults, and check all that they did."""

import sys
from pathlib import Path

# The tree that this file is in is the one under test, whichever netctl is installed.
sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

from soaking.run import main

sys.exit(main())
