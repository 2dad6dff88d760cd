"""Many guests at once: rollouts, and what runs where."""
