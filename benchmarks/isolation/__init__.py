"""Whether isolation skews a report: its ratios beside those of the same apps, run by themselves."""
