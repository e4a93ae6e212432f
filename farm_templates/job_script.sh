#!/bin/bash
# What each job asks of the scheduler. `farm submit N` starts N such jobs; on a laptop it runs this script directly.
#SBATCH --time=3:00:00
# To switch one of these on, remove the first '#'.
##SBATCH --account=def-yourlab
##SBATCH --gres=gpu:1
##SBATCH --cpus-per-task=4
##SBATCH --mem=16G

# Load modules and activate your environment here, or describe them under [env] in farm.toml.

# The worker. It runs cases until none is left or the job's time runs out.
task.run
