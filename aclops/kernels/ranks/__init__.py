"""Steps that move rows between ranks, for the fused collectives."""
