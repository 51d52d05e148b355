"""The runtime: the one place that wires the other folders together."""
