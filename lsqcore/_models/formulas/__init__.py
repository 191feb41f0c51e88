"""Models given by a formula."""
