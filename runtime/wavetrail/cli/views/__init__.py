"""How things look in a terminal. Only these modules import rich."""
