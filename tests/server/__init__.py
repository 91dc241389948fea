"""Tests through the built server. REPRISE_PROGRAM, REPRISE_PEER and REPRISE_TEMPLATES override where they look."""
