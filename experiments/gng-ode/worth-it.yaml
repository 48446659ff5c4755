# What the ODE, t-Alignment and the clicks' times each add to the default recipe.
seeds: 3
runs:
  - gng-ode
  - {model: gng-ode, name: no-ode, settings: {model.ode: none}}
  - {model: gng-ode, name: no-ode-no-times, settings: {model.ode: none, model.timing: false}}
  - {model: gng-ode, name: ggnn-for-ode, settings: {model.ode: none, model.encoder: ggnn}}
  - {model: gng-ode, name: no-t-alignment, settings: {model.t_alignment: false}}
  - {model: gng-ode, name: shuffled-times, settings: {model.gaps: shuffled}}
