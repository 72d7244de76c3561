"""From stored runs to a labelled summary and its answers."""
