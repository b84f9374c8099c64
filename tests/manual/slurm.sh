#!/usr/bin/env bash
# Runs the demo grid on a real one-node SLURM, cancels a job midway, resumes, and compares with a local run.
# Needs root, Debian's slurm-wlm and iproute2, and `ckn` with the extra `cluster` on the PATH.
set -euo pipefail

# In namespaces of their own, the daemons have only a private loopback, and they end when this script does.
if [[ ${1-} != inside ]]; then
  exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" inside
fi
trap exit INT TERM
ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM's address lookups fail where 127.0.0.1 is the only address
hostname localhost

experiment=$(realpath "$(dirname "$0")/../../experiments/demo.toml")
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
echo "Working in $work"

await() {
  for _ in {1..1500}; do
    "$@" && return
    sleep 0.2
  done
  echo "Gave up waiting for: $*" >&2
  exit 1
}

export SLURM_CONF=$work/slurm.conf
mkdir state spool
cat >"$SLURM_CONF" <<END
ClusterName=ckn
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
KillWait=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=main Nodes=localhost Default=YES
END
mungekey --create --keyfile munge.key
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
  --pid-file "$work/munged.pid" --seed-file "$work/munged.seed" 2>munged.log &
await test -S munge.socket
slurmctld -D 2>slurmctld.log &
slurmd -D 2>slurmd.log &
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
await node_is_idle

# With this many steps, a job lasts long enough to be cancelled.
run() { ckn run "$experiment" --set steps=150 "$@"; }
submit() {
  run -o cluster --slurm --slurm-partition main --slurm-minutes 15 --slurm-memory 2G --slurm-cores 1 --slurm-shards 2
}

echo "== Submit, and cancel the first job that has finished one of its three fits"
submit >first.log 2>&1 &
submitter=$!
await grep -qrs --include='*.out' '^\[2/3\]' cluster/slurm
log=$(grep -rl --include='*.out' '^\[2/3\]' cluster/slurm | head -n 1)
scancel "$(basename "$log" _0_log.out)"
if wait "$submitter"; then
  echo "The run should have failed" >&2
  exit 1
fi
cat first.log
grep -q 'was cancelled' first.log

echo "== Resume"
run -o cluster --dry-run
submit

echo "== Compare with a local run"
run -o local --jobs 1 >local.log 2>&1
diff local/table.txt cluster/table.txt
diff -r local/predictions cluster/predictions
echo "The table and all predictions are the same, byte for byte."
rm -rf "$work"
