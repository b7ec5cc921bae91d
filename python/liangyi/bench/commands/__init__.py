"""The subcommands of `liangyi bench`, a file each."""
