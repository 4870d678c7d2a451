"""The commands: flags, one library call, output."""
