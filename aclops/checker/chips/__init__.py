"""What a real chip would refuse. `table.toml` has the rules, and the modules apply them."""
