"""A small generated data set: turn a sentence about a job into a record of fixed form."""

import random

_OUTCOMES = {
    "finished": "DONE",
    "ran to its end": "DONE",
    "crashed": "FAIL",
    "hit an error": "FAIL",
    "ran out of time": "LATE",
    "was cancelled": "STOP",
}
_SENTENCES = [
    "Job {job} {outcome} after {hours} hours.",
    "After {hours} hours, job {job} {outcome}.",
    "It took {hours} hours until job {job} {outcome}.",
]


def records() -> list[dict[str, str]]:
    generator = random.Random(0)
    made = []
    for job in generator.sample(range(100, 1000), 400):
        outcome, hours = generator.choice(list(_OUTCOMES)), generator.randint(2, 9)
        prompt = generator.choice(_SENTENCES).format(job=job, outcome=outcome, hours=hours)
        made.append({"prompt": prompt, "completion": f"{_OUTCOMES[outcome]} #{job} ({hours}h)"})
    return made
