# Every session model with the default recipe's head, loss and budget. tgsrec is adapted to sessions.
seeds: 3
runs:
  - gng-ode
  # Without the three additions to its encoder that no baseline has.
  - model: gng-ode
    name: gng-ode-plain
    settings: {model.residual: false, model.timing: false, model.recency: false}
  - narm
  - sr-gnn
  - niser
  - sgnn-hn
  - lessr
  - gce-gnn
  - tisasrec
  - tgsrec
  - gru4rec
  - sasrec
  - sequential-rules
  - v-sknn
  - recent
  - popular
