"""Speed and accuracy, each beside its rivals in the same run. `python -m benchmarks --help` lists the parts."""
