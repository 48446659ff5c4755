# Figure 7: the width, and the encoder's layers.
preset: paper
seeds: 5
runs: [gng-ode]
vary:
  model.dim: [64, 128, 256, 512]
  model.layers: [1, 2, 3, 4, 5]
