"""Each module times one way of doing the work, in a process of its own."""
