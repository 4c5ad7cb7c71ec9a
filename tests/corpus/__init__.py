"""Ordinary apps and wrong ports of them, which `check` must judge rightly. Each module is one topic."""
