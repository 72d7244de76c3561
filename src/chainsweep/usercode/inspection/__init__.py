"""What a user's code says, reaches and reads."""
