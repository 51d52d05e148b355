"""This is the only place that wires the other folders together."""
