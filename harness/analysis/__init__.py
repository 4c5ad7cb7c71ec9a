"""What a run shows beyond its verdict: which node waits for which, and habits that make a move risky."""
