"""A manager as a program: flags, subcommands, signals and exit status."""
