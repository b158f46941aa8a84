"""Expert routing: choosing experts, sorting tokens by them, and summing their outputs."""
