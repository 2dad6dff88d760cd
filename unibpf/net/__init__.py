"""Click configurations: reading and checking them, and making their bundles."""
