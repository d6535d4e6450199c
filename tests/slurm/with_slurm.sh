#!/usr/bin/env bash
# Runs a command, as root, beside a one-node Slurm. Both have a network and a process tree of their
# own, so jobs cannot download, and no daemon outlives the command.
set -euo pipefail
if [ $$ != 1 ]; then
  exec unshare --net --pid --kill-child --mount-proc "$0" "$@"
fi
PATH=$PATH:/usr/sbin
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves no address while 127.0.0.1 is the only one

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10  # a requeued job waits for this long
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
MaxArraySize=3
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
CONF

mungekey --create --keyfile "$state/munge.key"
munged --force --socket "$state/munge.socket" --key-file "$state/munge.key" \
  --pid-file "$state/munged.pid" --seed-file "$state/munged.seed" --log-file "$state/munged.log"
slurmctld -D &> "$state/slurmctld.log" &
slurmd -D -N node &> "$state/slurmd.log" &
if ! timeout 60 srun --quiet true; then
  tail "$state"/*.log
  exit 1
fi
"$@"
