"""Turning what a framework's probe reports into a trace."""
