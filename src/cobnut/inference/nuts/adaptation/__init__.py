"""How NUTS learns its step size and metric during warm-up."""
