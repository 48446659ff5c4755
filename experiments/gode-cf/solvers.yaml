# Figures 3 and 4: Euler's method against RK4.
preset: paper
runs: [gode-cf]
vary:
  model.solver: [euler, rk4]
  model.steps: [1, 2, 4]
