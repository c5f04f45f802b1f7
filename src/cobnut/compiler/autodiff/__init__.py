"""Forward and reverse differentiation, IR to IR."""
