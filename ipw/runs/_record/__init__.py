"""Record a program that chooses its own queries."""
