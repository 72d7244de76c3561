"""Settings of the Python process that hold only while a command runs."""
