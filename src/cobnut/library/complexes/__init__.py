"""Complex numbers: each function is lowered to real arithmetic on their two parts."""
