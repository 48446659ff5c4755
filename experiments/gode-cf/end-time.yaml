# Table IV and Figure 5: the layers inside the ODE, and its end time.
preset: paper
runs: [gode-cf]
vary:
  model.layers: [1, 2, 3]
  model.end_time: [0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1]
