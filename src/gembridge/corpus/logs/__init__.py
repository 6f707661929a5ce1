"""Logs: their times, and their lines folded into templates."""
