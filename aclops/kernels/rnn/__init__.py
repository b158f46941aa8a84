"""LSTM and GRU recurrences."""
