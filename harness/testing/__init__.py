"""The judge inside a test suite: scenarios as tests, and assertions for two graphs."""
