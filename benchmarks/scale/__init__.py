"""`check` on 100 and on 1,000 scenarios: its time, and the memory of all its processes."""
