#!/bin/bash
# train.sbatch for sites where srun cannot start MPI ranks. Prefer that one: under mpirun the ranks
# get no warning of a preemption, so each loses the work since its last checkpoint.
#   sbatch [sbatch options] slurm/train-mpirun.sbatch [train flags]
#SBATCH --job-name=stint
#SBATCH --requeue
#SBATCH --open-mode=append

STINT_MPI=mpirun

# A program of your own may take Stint's place.
stint=${STINT_PROGRAM:-stint}

# An array's last task has the whole array's SLURM_JOB_ID, so name the task.
job=$SLURM_JOB_ID
[[ ${SLURM_ARRAY_JOB_ID:-} ]] && job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# Waits out a controller that is busy or restarting. Your own filters would hide the job.
ask() (
    unset "${!SQUEUE_@}"
    for ((deadline = SECONDS + 600; SECONDS < deadline; )); do
        answer=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$job" --Format "$1:200") &&
            echo "${answer// /}" && exit
        sleep 2
    done
    exit 1
)

# A cancelled job is COMPLETING, and requeueing would bring it back.
is_alive() {
    state=$(ask State)
    [[ $state =~ ^(RUNNING|SIGNALING|SUSPENDED|STOPPED|RESIZING)$ ]] ||
        { echo "not requeueing: Slurm says that the job is ${state:-unknown}" && false; }
}

# From 24.05 on, it does so for a preempted job. If we did too, it would once more at the job's end.
slurm_requeues() {
    local config mode
    [[ $preempted =~ ^[1-9] ]] && config=$(scontrol show config) || return
    [[ $config =~ SLURM_VERSION\ +=\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 24)) || return
    if [[ $config == *preempt/qos* ]]; then
        mode=$(sacctmgr --noheader --parsable2 show qos "$(ask QOS)" format=PreemptMode)
        [[ $mode != cluster ]] || mode=$(grep ^PreemptMode <<<"$config")
    else
        mode=$(scontrol show partition "$(ask Partition)" | grep -o 'PreemptMode=\S*')
    fi
    [[ ${mode^^} == *REQUEUE* ]]
}

# Another type of GPU gives other bits, so a job that took any type asks for its first one.
requeue() {
    local request
    trap '' TERM # Slurm sends it at once, also to scontrol.
    for _ in 1 2 3; do
        is_alive || return
        scontrol requeue "$job" && break
        sleep 2
    done
    for request in $requests; do
        [[ $gpus ]] || break
        scontrol update JobId="$job" "${request%%=*}=" # It would take the new one as a second.
        scontrol update JobId="$job" "${request%gpu*}gpu:$gpus${request##*gpu}" ||
            scontrol update JobId="$job" "$request"
    done
}

# This shell must outlive a signal. It passes each on as a request to save and stop.
trap 'woken=1 signalled=1; kill -USR1 ${launcher:-} 2>/dev/null' TERM USR1 USR2

gpus=
requests=
[[ ${SLURM_JOB_GPUS:-} ]] &&
    requests=$(scontrol show job "$job" | grep -oE '^ +TresPer(Job|Node|Socket|Task)=\S*gpu([:=][0-9]+)?$')
if [[ $requests ]]; then
    gpus=$(scontrol show job --details "$job" | grep -oP ' GRES=(\S*,)?gpu:\K[^:(]+(?=:\d)' | sort -u)
    [[ -z $gpus ]] || gpus=$("$stint" pin-gpu "$gpus" "$@")
    if (($? == 5)); then
        echo "requeueing: the job began on GPUs of the type $gpus"
        requeue
        exit 75
    fi
fi

# Stint stops ahead of this time. It is looked up here since ranks in a container cannot ask.
SLURM_JOB_END_TIME=$(ask EndTime)
# Without the second, sbatch's --export would keep all that this script sets from the ranks.
export SLURM_JOB_END_TIME SLURM_EXPORT_ENV=ALL STINT_RESTARTS_MADE=0

# Plain srun would make each rank a world of its own.
mpi=${STINT_MPI:-${SLURM_MPI_TYPE:-$("$stint" choose-mpi "$(srun --mpi=list 2>&1)")}}
launch=(srun --mpi="${mpi:-pmix}" --kill-on-bad-exit=1)
# Some versions of srun do not inherit the first. Without it, the ranks share all of the job's cores.
if [[ ${SLURM_CPUS_PER_TASK:-} ]]; then
    export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
else
    export SLURM_CPU_BIND=${SLURM_CPU_BIND:-none}
fi
# NCCL must see all of the job's GPUs on a node, and --gpus-per-task would show each rank one. Slurm
# 22.05 must not get --gpu-bind=none, under which it would show other jobs' GPUs too.
unset SLURM_GPUS_PER_TASK
[[ ${SLURM_TRES_PER_TASK:-} == *gpu* ]] && launch+=(--gpu-bind=none)
if [[ $mpi == mpirun ]]; then
    mpirun=${STINT_MPIRUN:-$(type -P mpirun || echo mpiexec)}
    launch=("$mpirun" --bind-to none -n "${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES}")
fi

while true; do
    code=75 woken=0
    if [[ ! ${signalled:-} ]]; then
        "${launch[@]}" "$stint" train "$@" &
        launcher=$! woken=1
    fi
    while ((woken)); do
        woken=0
        wait "$launcher"
        code=$?
    done
    is_alive || break
    # A job that is being preempted has no time to start again.
    preempted=$(ask PreemptTime)
    [[ ${signalled:-} || $preempted =~ ^[1-9] ]] && STINT_RESTARTS_MADE=
    "$stint" should-requeue "$code" "$@"
    next=$?
    ((next == 0)) && ! slurm_requeues && requeue
    ((next == 5)) || break
    ((++STINT_RESTARTS_MADE))
done
exit "$code"
