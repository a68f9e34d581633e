#!/bin/sh
# Runs a Twinrail program under Slurm:
#
#   sbatch examples/cluster/job.sbatch ./solver input.dat
#   sbatch --nodes=16 --ntasks-per-node=64 examples/cluster/job.sbatch ./solver input.dat
#
# The program must be at the same path on every node. TWINRAIL_* variables that are set at submission reach every rank.

#SBATCH --job-name=twinrail
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10:00

# The ranks find each other through PMI.
exec srun --mpi=pmi2 "$@"
