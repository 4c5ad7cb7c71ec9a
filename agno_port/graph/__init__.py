"""From a mutable builder to a validated, frozen plan."""
