# Table 4: ODE functions, with and without t-Alignment.
preset: paper
seeds: 5
runs: [gng-ode]
vary:
  model.ode: [gng, gcn, gru, mlp]
  model.t_alignment: [true, false]
