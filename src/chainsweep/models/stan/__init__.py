"""A `Model` that is written in Stan. stanli gives a program its meaning."""
