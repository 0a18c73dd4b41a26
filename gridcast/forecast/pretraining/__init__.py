"""The graph network that is trained once on many buildings: its inputs, its corpus and its trainer."""
