"""What a run shows beyond its verdict: which node waits for which, and what makes a move risky."""
