"""Cross-validation and the choice among models."""
