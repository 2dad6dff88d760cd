"""Tracing with no C to write: one ready-made probe, steered by the image's debug information."""
