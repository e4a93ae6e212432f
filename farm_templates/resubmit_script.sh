#!/bin/bash
# With `farm submit --auto`, this small job runs after each round and submits the next one.
# It is charged to the workers' account unless you name another here.
#SBATCH --time=0:10:00
#SBATCH --mem=1G

autojob.run
