"""What is particular to a wheel: its model form and the names of its modes."""
