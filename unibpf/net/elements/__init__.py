"""Reads the arguments of each element class. Its behaviour is in native/runtime/net/elements."""
