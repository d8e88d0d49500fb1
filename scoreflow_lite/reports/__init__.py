"""What is told about runs: comparisons, the page of a run, a sweep, a dry run, and the advice of `room`."""
