"""Stand-alone commands that support a lab's work."""
