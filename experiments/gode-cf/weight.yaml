# Table V: with and without the learned weight. `state` is CDE-CF's.
preset: paper
runs: [gode-cf]
vary:
  model.weight: [none, scalar, state]
