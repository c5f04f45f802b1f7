"""What is known while one function is traced: the IR so far, its Python objects, its source."""
