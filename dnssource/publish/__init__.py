"""Joins derived records with those of external-dns, and keeps the backend in step."""
