"""Release notes, a bill of materials, differences between builds, and the graph of a plan."""
