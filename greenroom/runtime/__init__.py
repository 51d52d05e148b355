"""The only place that wires the other folders together."""
