"""Sets AI agents a scientific exam, supervises them and grades them."""
