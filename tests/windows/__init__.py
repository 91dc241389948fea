"""The Windows build under Wine. scripts/check-windows builds it, and runs these tests."""
