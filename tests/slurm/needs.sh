# shellcheck shell=bash

need_slurm() {
    [[ -x /usr/sbin/slurmctld ]] || missing+=(slurmctld)
    [[ -x /usr/sbin/slurmd ]] || missing+=(slurmd)
    need_command sbatch slurm-client
    need_command ip iproute2
    need_command mount mount
}
