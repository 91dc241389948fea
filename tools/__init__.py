"""Test models and the replay harness. Run the modules from the repository root with `python -m`."""
