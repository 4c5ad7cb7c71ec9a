"""The stored files: scenarios, recordings and traces. Data and its validation only."""
