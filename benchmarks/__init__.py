"""Run each as `python -m benchmarks.NAME`, with nothing else running. `docs/performance.md` has the results."""
