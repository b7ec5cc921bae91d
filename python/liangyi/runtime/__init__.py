"""Starting and ending a program: architectures, options and logging."""
