"""Summaries of rows that are seen once, and their files."""
