# The GODE-CF paper's Tables II and III: accuracy and training time.
preset: paper
runs:
  - ngcf
  - lightgcn
  - ultragcn
  - gtn
  - layergcn
  - {model: lt-ocf, vary: {model.solver: [euler, rk4]}}
  - {model: gode-cf, vary: {model.solver: [euler, rk4]}}
  - {model: ease, preset: null}
