"""Driving guests: a VM in QEMU, or the same runtime in this process, through one console."""
