# The GODE-CF paper's Tables II and III: accuracy and training time.
# The last two lines have Office's values. docs/models.md and docs/results.md list the other sets'.
preset: paper
runs:
  - ngcf
  - lightgcn
  - ultragcn
  - gtn
  - layergcn
  - {model: lt-ocf, vary: {model.solver: [euler, rk4]}}
  - {model: gode-cf, settings: {model.end_time: 0.75}, vary: {model.solver: [euler, rk4]}}
  - {model: ease, preset: null, settings: {model.penalty: 50}}
