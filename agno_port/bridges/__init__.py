"""The only code in the engine that imports another framework."""
