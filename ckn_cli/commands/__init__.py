"""One thin module per subcommand. Only these print and exit."""
