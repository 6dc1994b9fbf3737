"""What one does with any model."""
