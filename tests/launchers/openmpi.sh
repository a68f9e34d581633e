# Open MPI's mpirun, which only numbers the ranks.

benches/install
mpirun=("$peers/openmpi/bin/mpirun" --allow-run-as-root --oversubscribe --bind-to none -n 4)
across=(--host 'h0:2,h1:2' --prtemca plm_ssh_agent "$work/ssh" --prtemca prte_if_include mgmt)
meet=(-x TWINRAIL_MEET=h0:7700 -x "TWINRAIL_JOB_KEY_FILE=$work/key")

fails "mpirun: without a meeting address" "set TWINRAIL_MEET" on h0 "${mpirun[@]}" "$ranks" ring
forms "mpirun: one host" h0 on h0 "${mpirun[@]}" "${meet[@]}" "$ranks" ring
forms "mpirun: two hosts" "h0 h1" on h0 "${mpirun[@]}" "${across[@]}" "${meet[@]}" "$ranks" ring
fails "mpirun: a panic ends the job" "on purpose" on h0 "${mpirun[@]}" "${across[@]}" "${meet[@]}" "$ranks" fall 3 panic
