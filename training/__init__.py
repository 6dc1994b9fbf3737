"""From text to counts and models: choose where the work runs, and then read, count, smooth and store."""
