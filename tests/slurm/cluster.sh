#!/usr/bin/env bash
# usage: cluster.sh FOLDER
#
# A Slurm cluster of three nodes. Run it as the first process of new network, mount and PID
# namespaces: nothing outside can reach it, and its daemons end when it does, which is when standard
# input closes. On node2, FOLDER/library.so is FOLDER/faulty.so.
set -euo pipefail
folder=$1
export SLURM_CONF=$folder/slurm.conf

ip link set lo up
# Name resolution ignores a machine whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

mkdir -p "$folder"/{state,node1,node2,node3}
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/linear
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=$folder/state
SlurmctldPidFile=$folder/state/pid
SlurmctldLogFile=$folder/controller.log
SlurmdSpoolDir=$folder/%n
SlurmdPidFile=$folder/%n.pid
SlurmdLogFile=$folder/%n.log
NodeName=node1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=node2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17002 CPUs=1
NodeName=node3 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=17003 CPUs=1
PartitionName=all Nodes=node[1-3] Default=YES State=UP
END

/usr/sbin/slurmctld -D >&2 &
until scontrol ping >&2; do
    ((SECONDS < 60)) || exit 1
    sleep 0.1
done
/usr/sbin/slurmd -D -N node1 >&2 &
/usr/sbin/slurmd -D -N node3 >&2 &
# shellcheck disable=SC2016 # for the inner shell
unshare --mount sh -c 'mount --bind "$1/faulty.so" "$1/library.so" &&
    exec /usr/sbin/slurmd -D -N node2' sh "$folder" >&2 &

until [[ $(sinfo --Node --noheader --format=%t | xargs) == "idle idle idle" ]]; do
    ((SECONDS < 60)) || exit 1
    sleep 0.2
done
echo ready
read -r || true
