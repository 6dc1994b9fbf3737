"""What a release promised to keep: `pin.py` records it, and `test_release.py` checks it."""
