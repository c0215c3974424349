"""Open inputs and order their readings."""
