"""Math functions of traced values, in float32, float64 and the complex types."""
