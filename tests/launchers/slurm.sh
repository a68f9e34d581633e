# Slurm, with its controller on h0 and a node on each host.

install munge slurm-client slurmctld slurmd
export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=testbed
SlurmctldHost=h0
SlurmUser=root
AuthInfo=socket=$work/munge
StateSaveLocation=$work/slurm
SlurmdSpoolDir=$work/slurm-%n
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=h[0-1] CPUs=4
PartitionName=all Nodes=ALL Default=YES
CONF
# Nothing above uses control groups. Unlike the other plugin, this one loads without systemd.
echo CgroupPlugin=cgroup/v1 >"$work/cgroup.conf"
serve h0 munged --foreground --force --socket="$work/munge" --key-file="$work/key" --pid-file="$work/munge.pid" \
  --seed-file="$work/munge.seed"
eventually on h0 munge --no-input --socket="$work/munge"
serve h0 slurmctld -D
eventually on h0 scontrol show partition
for host in h0 h1; do serve "$host" slurmd -D; done
nodes_are_idle() { [[ $(on h0 sinfo --noheader --format='%D %t') == "2 idle" ]]; }
eventually nodes_are_idle

srun=(srun --nodes=2 --ntasks-per-node=2)
meet=(env TWINRAIL_MEET=h0:7700 "TWINRAIL_JOB_KEY_FILE=$work/key")
forms "srun --mpi=pmi2: one host" h1 on h0 srun --mpi=pmi2 --nodelist=h1 --nodes=1 --ntasks=4 "$ranks" ring
forms "srun --mpi=pmi2: two hosts" "h0 h1" on h0 "${srun[@]}" --mpi=pmi2 "$ranks" ring
ends "srun --mpi=pmi2: a rank that is finalizing can be reached" on h0 "${srun[@]}" --mpi=pmi2 "$ranks" late
fails "srun --mpi=pmi2: a panic ends the job" "rank 3 .*on purpose" on h0 "${srun[@]}" --mpi=pmi2 "$ranks" fall 3 panic
fails "srun --mpi=pmi2: a kill ends the job" "rank 1 went away" on h0 "${srun[@]}" --mpi=pmi2 "$ranks" fall 1 kill
fails "srun --mpi=pmi2: so does a kill of a host's only rank" "rank 1 went away" \
  on h0 srun --mpi=pmi2 --nodes=2 --ntasks=2 "$ranks" fall 1 kill
fails "srun: without a meeting address" "srun --mpi=pmi2" on h0 "${srun[@]}" "$ranks" ring
forms "srun: with a meeting address" "h0 h1" on h0 "${meet[@]}" "${srun[@]}" "$ranks" ring
fails "srun: a kill ends the job" "rank 1 .*went away" on h0 "${meet[@]}" "${srun[@]}" "$ranks" fall 1 kill

sbatch() {
  local code=0
  on h0 sbatch --wait --quiet --output="$work/batch" examples/cluster/job.sbatch "$@" || code=$?
  cat "$work/batch"
  return $code
}
forms "sbatch: the example script" "h0 h1" sbatch "$ranks" ring
fails "sbatch: a kill ends the job" "rank 1 went away" sbatch "$ranks" fall 1 kill
