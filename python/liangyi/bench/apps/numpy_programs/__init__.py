"""Plain copies, as the yardstick for moving data in and out of fields."""
