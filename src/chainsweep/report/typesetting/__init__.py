"""How things look as HTML, LaTeX and Matplotlib figures. It knows nothing of MCMC."""
