"""Compiles the rules of Classifier, IPFilter and IPClassifier into BPF programs."""
