"""Faults that give the same wrong answer compiled or not, and the lines behind them."""
