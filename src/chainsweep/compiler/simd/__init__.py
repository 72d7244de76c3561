"""SIMD loops, elementary functions and random numbers that give the same bits on every CPU."""
