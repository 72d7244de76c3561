"""What each subcommand does. `cli.py` only parses its options."""
