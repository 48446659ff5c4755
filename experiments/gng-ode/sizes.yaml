# Figure 7: the width with one layer, and the encoder's layers at a width of 128.
preset: paper
seeds: 5
runs:
  - model: gng-ode
    vary: {model.dim: [64, 128, 256, 512]}
  - model: gng-ode
    settings: {model.dim: 128}
    vary: {model.layers: [2, 3, 4, 5]}
