"""The shell commands: parsing and printing only."""
