"""From a user's file or functions to code that can be called, hashed and sent to workers."""
