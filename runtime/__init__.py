"""What every other part stands on: kernels, threads, progress, errors and files."""
