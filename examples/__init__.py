"""Programs to read and to copy from. Tests run them all."""
