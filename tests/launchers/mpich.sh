# MPICH's mpiexec, which speaks PMI-1.

benches/install
mpiexec=("$peers/mpich/bin/mpiexec" -n 4)
across=(-hosts 'h0,h1' -launcher ssh -launcher-exec "$work/ssh" -iface mgmt)

forms "mpiexec: one host" h0 on h0 "${mpiexec[@]}" "$ranks" ring
forms "mpiexec: two hosts" "h0 h1" on h0 "${mpiexec[@]}" "${across[@]}" "$ranks" ring
ends "mpiexec: a rank that is finalizing can be reached" on h0 "${mpiexec[@]}" "${across[@]}" "$ranks" late
fails "mpiexec: a panic ends the job" "rank 3 .*on purpose" on h0 "${mpiexec[@]}" "${across[@]}" "$ranks" fall 3 panic
# If the rank dies while it fetches a card, mpiexec reports the answer that it could not deliver instead.
fails "mpiexec: a kill ends the job" "BAD TERMINATION|error sending PMI response" \
  on h0 "${mpiexec[@]}" "${across[@]}" "$ranks" fall 1 kill
