"""Forward and reverse differentiation, IR to IR, from one table of partial derivatives."""
