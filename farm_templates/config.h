# shellcheck shell=bash
# META's settings. All others are in farm.toml; `farm config` lists them. What you export here reaches every job.

# The most jobs that this farm has in the queue at once
export NJOBS_MAX=998

# The shortest and the longest time limit that a job may ask for, in seconds
export RUNTIME_MIN=30
export RUNTIME_MAX=3000000

# A worker retires when its first N_failed_max cases all fail within dt_failed seconds each. 0 turns this off.
export N_failed_max=5
export dt_failed=5

# With 1, each job takes a whole node and runs NWHOLE cases at once
export WHOLE_NODE=0
export NWHOLE=40
