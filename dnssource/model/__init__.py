"""Frozen values, and the small parsers that build them."""
