"""Where a log's bytes are kept. `base` has the contract; each database's module imports its own client."""
