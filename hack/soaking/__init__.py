"""The parts of `hack/soak.py`. It needs Linux, and reaches loopback only."""
