"""Dermoune, Ounaissi and Rahmania's paper on the Bayesian lasso, one section a file."""
