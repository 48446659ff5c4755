# The GNG-ODE paper's Table 2, each model in its published form. tgsrec is adapted to sessions.
# DAT-MDI and TMI-GNN are missing: too little of them is public.
preset: paper
seeds: 5
runs:
  - narm
  - sr-gnn
  - niser
  - sgnn-hn
  - lessr
  - gce-gnn
  - tisasrec
  - tgsrec
  - gng-ode
  - {model: recent, preset: null}
  # NISER+ is much stronger with GNG-ODE's width, softmax scale and training than with its own.
  - model: niser
    name: niser-trained-as-gng-ode
    settings:
      model.dim: 256
      model.scale: 12
      train.batch_size: 512
      train.weight_decay: 0.0001
      train.decoupled_decay: true
