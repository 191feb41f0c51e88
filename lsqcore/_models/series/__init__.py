"""Trends and autoregressions."""
