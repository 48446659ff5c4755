# Every session model with the default recipe's head, loss and budget. tgsrec is adapted to sessions.
seeds: 3
runs:
  [gng-ode, narm, sr-gnn, niser, sgnn-hn, lessr, gce-gnn, tisasrec, tgsrec, gru4rec, sasrec,
   sequential-rules, v-sknn, recent, popular]
