"""Finding where two values or two traces differ."""
