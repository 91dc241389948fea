"""Static checks that run on the translation units of a configured build."""
