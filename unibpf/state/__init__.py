"""State that outlives a VM: snapshots in files, and replicas through Redis or Valkey."""
