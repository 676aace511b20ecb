"""Stint trains neural networks on preemptible clusters. Run the `stint` program."""
