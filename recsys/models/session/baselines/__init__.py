"""The baselines of the GNG-ODE paper, and simple strong ones."""
