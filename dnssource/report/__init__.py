"""Tells people what was decided, and why."""
