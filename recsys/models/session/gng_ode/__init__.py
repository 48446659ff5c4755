"""GNG-ODE (Guo et al., CIKM 2022). Equation numbers are the paper's."""
