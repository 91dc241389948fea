"""Generators of test models, and the small trained model pico."""
