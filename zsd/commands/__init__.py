"""The subcommands of `zsd`. Each module has a `run` function that returns a `CommandOutput`."""
