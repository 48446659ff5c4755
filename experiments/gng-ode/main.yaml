# The GNG-ODE paper's Table 2, each model in its published form. tgsrec is adapted to sessions.
# DAT-MDI and TMI-GNN are missing: too little of them is public.
preset: paper
seeds: 5
runs: [narm, sr-gnn, niser, sgnn-hn, lessr, gce-gnn, tisasrec, tgsrec, gng-ode, {model: recent, preset: null}]
