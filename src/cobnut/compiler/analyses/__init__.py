"""What can be proved or tested of a traced function: its walls, its bounds, its agreement with Python."""
