# Figures 5 and 6: solvers and their steps, for accuracy and time.
preset: paper
seeds: 5
runs:
  - model: gng-ode
    vary: {model.solver: [euler, rk4], model.steps: [1, 3, 5, 7, 9]}
  - model: gng-ode
    vary: {model.solver: [dopri5]}
