# Table 3: what makes the initial states.
preset: paper
seeds: 5
runs: [gng-ode]
vary:
  model.encoder: [identity, mlp, ggnn]
