"""Which folder of the results belongs to which experiment."""
