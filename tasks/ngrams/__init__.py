"""List the n-grams of a text, of counts or of a model, and plot how sparse they are."""
