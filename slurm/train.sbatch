#!/bin/bash
# Trains one run to its end, however often it is preempted or runs out of time.
#   sbatch [sbatch options] slurm/train.sbatch [train flags]
#SBATCH --job-name=stint
#SBATCH --requeue
#SBATCH --open-mode=append

# A program of your own may take Stint's place.
stint=${STINT_PROGRAM:-stint}

# An array's last task has the whole array's SLURM_JOB_ID, so name the task.
job=$SLURM_JOB_ID
[[ ${SLURM_ARRAY_JOB_ID:-} ]] && job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# Stint stops ahead of this time. It is looked up here since ranks in a container cannot ask.
SLURM_JOB_END_TIME=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$job" --format %e)
export SLURM_JOB_END_TIME SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}
# Or sbatch's --export would keep all that this script sets from the ranks.
export SLURM_EXPORT_ENV=ALL

# NCCL must see all of the job's GPUs on a node, and --gpus-per-task would show each rank one. Slurm
# 22.05 must not get --gpu-bind=none, under which it would show other jobs' GPUs too.
unset SLURM_GPUS_PER_TASK
binding=()
[[ ${SLURM_TRES_PER_TASK:-} == *gpu* ]] && binding=(--gpu-bind=none)

# Plain srun would make each rank a world of its own.
srun --mpi=pmix --kill-on-bad-exit=1 "${binding[@]}" "$stint" train "$@" &
launcher=$!

# This shell must outlive a signal. It passes each on as a request to save and stop.
trap 'woken=1; kill -USR1 $launcher 2>/dev/null' TERM USR1 USR2
woken=1
while ((woken)); do
    woken=0
    wait $launcher
    code=$?
done

# Slurm does not requeue a job that ends within its grace time, so ask for it. Only while the job is
# RUNNING: a cancelled job is COMPLETING, and requeueing would bring it back.
retry() { "$@" || { sleep 2 && "$@"; } || { sleep 5 && "$@"; }; } # A busy controller times out.
state=$(retry squeue --noheader --jobs "$job" --format %T)
if [[ $state != RUNNING ]]; then
    echo "not requeueing: Slurm says that the job is ${state:-unknown}"
elif "$stint" should-requeue "$code" "$@"; then
    retry scontrol requeue "$job"
fi
exit "$code"
