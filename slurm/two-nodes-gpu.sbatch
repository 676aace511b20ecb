#!/bin/bash
# Trains one run on two nodes of four GPUs, with one task per GPU. From the checkout:
#   sbatch [sbatch options] slurm/two-nodes-gpu.sbatch [train flags]
#SBATCH --job-name=stint
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8

# Every task sees all of its node's GPUs, and takes the one of its rank there.
exec bash "$SLURM_SUBMIT_DIR/slurm/train.sbatch" --device cuda --num-workers 6 "$@"
