#!/bin/bash
# Lends nodes to a coordinator that runs elsewhere, until the job is cancelled:
#   sbatch --array=1-8 agent.sbatch --coordinator https://farm.lab:7878 --token-file agent.token
# The arguments are those of `shaderfarm agent`.
#
# Vulkan ignores CUDA_VISIBLE_DEVICES, so a shared node would have other jobs' GPUs fuzzed too.
#SBATCH --exclusive
#SBATCH --gres=gpu:1
#SBATCH --job-name=shaderfarm-agent
#SBATCH --nodes=1
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append
set -euo pipefail

shaderfarm agent "$@" &
agent=$!
# Slurm requeues after a node failure or preemption, but not at the time limit.
trap 'kill $agent; wait $agent || true; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# Slurm signals the agent too. The job lasts until it has handed its leases back.
trap 'wait $agent; exit' TERM
wait $agent
