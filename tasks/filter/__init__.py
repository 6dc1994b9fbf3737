"""Keep the records of a data set that a model finds likely."""
