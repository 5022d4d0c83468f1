"""Run the sidecar and a sharded operator through churn and faults, and check what they did."""

import sys
from pathlib import Path

# The tree that this file is in is the one under test, whichever netctl is installed.
sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

from soaking.run import main

sys.exit(main())
