"""What every layer needs: errors, primitive types, the running program, and handling files."""
