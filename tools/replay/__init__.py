"""Plays client behaviour against a server and counts the prompt tokens it computes."""
