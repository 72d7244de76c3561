"""Recording a Python function as a graph, by running it on stand-ins for its arrays."""
