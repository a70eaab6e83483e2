"""Measurements beside other runtimes. docs/performance.md says how to run them."""
