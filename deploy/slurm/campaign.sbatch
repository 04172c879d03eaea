#!/bin/bash
# A whole campaign in one job: a coordinator on the first node, and an agent on every node.
#   sbatch --nodes=4 --time=9:00:00 campaign.sbatch FOLDER --duration 8h
# FOLDER, which all nodes must see, gets store/ and findings/. The other arguments are those of
# `shaderfarm campaign start`. AGENT_OPTIONS holds options for `shaderfarm agent`.
#
# Vulkan ignores CUDA_VISIBLE_DEVICES, so a shared node would have other jobs' GPUs fuzzed too.
#SBATCH --exclusive
#SBATCH --gres=gpu:1
#SBATCH --job-name=shaderfarm
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
# Drivers take nodes down. The others carry on.
#SBATCH --no-kill
#SBATCH --no-requeue
set -euo pipefail

if [[ ${1:--} == -* ]]; then
    echo "error: give a folder first: sbatch campaign.sbatch FOLDER [OPTIONS]" >&2
    exit 2
fi
folder=$1
shift
export SHADERFARM_STORE=$folder/store
read -ra agent_options <<<"${AGENT_OPTIONS:-}"
announcement=$(mktemp)

alive() { kill -0 "$1" 2>/dev/null; }

finish() {
    trap '' USR1 TERM
    # A campaign left running would take its share of the next job.
    for id in $(shaderfarm campaign list | awk '$2 == "running" { print $1 }'); do
        shaderfarm campaign stop "$id"
    done
    # This reaches the agents themselves. Signalled itself, srun would kill them outright.
    while alive "$agents"; do
        scancel --signal=TERM "$SLURM_JOB_ID" || true
        sleep 1
    done
    shaderfarm findings list
    shaderfarm export --all --out "$folder/findings"
    kill "$coordinator" 2>/dev/null || true
    wait
}

shaderfarm coordinator --listen 0.0.0.0:0 --json >"$announcement" &
coordinator=$!
until url=$(grep -Po '"url": "\K[^"]+' "$announcement") || ! alive $coordinator; do sleep 0.2; done
rm "$announcement"
[[ $url ]] || exit 2
echo "Coordinator: $url"

srun --ntasks-per-node=1 --ntasks="$SLURM_JOB_NUM_NODES" --whole --no-kill --kill-on-bad-exit=0 --wait=0 --label \
    shaderfarm agent --coordinator "$url" --token-file "$SHADERFARM_STORE/join.token" "${agent_options[@]}" &
agents=$!
trap finish EXIT
trap 'echo "The time limit is near."; exit' USR1

shaderfarm campaign start --wait "$@" &
campaign=$!
while alive $campaign; do
    alive $agents || { echo "error: every agent has ended, for the reasons above" >&2; exit 2; }
    sleep 1
done
wait $campaign

# The agents get up to ten minutes for what is still being reduced.
SECONDS=0
while ((SECONDS < 600)) && alive $agents && [[ $(shaderfarm findings list --state reducing --json) != "[]" ]]; do
    sleep 2
done
