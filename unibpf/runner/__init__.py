"""The one harness: it finds experiments, measures to JSON, and reports from JSON."""
