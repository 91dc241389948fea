"""The trainer of pico.gguf."""
