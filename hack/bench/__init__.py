"""Benchmarks. Each compares within one run, since only ratios carry over to another machine."""
