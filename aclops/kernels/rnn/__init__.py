"""Recurrent networks: for `lstm`, `gru`, `dynamic_rnn` and `dynamic_gru`."""
