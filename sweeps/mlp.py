"""Trains a small network with NumPy, and reports after each epoch. The examples beside it sweep it."""

import argparse
import time

import numpy as np
from numpy.typing import NDArray

import farm


def spirals(count: int = 1800) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    random = np.random.default_rng(0)
    labels, radius = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / 3 + 5 * radius + random.normal(0, 0.4, count)
    return 3 * radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", choices=["sgd", "sign"], default="sgd")
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--momentum", type=float, default=0.0)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=27)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", help="an .npz file with the arrays `inputs` and `labels`; the default is spirals")
    parser.add_argument("--pause", type=float, default=0.0, help="seconds to add to each epoch, as for a larger model")
    args = parser.parse_args()

    inputs, labels = (np.load(args.data)[name] for name in ("inputs", "labels")) if args.data else spirals()
    split, classes = len(labels) * 2 // 3, int(labels.max()) + 1
    random = np.random.default_rng(args.seed)
    weights = [
        random.normal(0, inputs.shape[1] ** -0.5, (inputs.shape[1], args.hidden)),
        np.zeros(args.hidden),
        random.normal(0, args.hidden**-0.5, (args.hidden, classes)),
        np.zeros(classes),
    ]
    velocities = [np.zeros_like(weight) for weight in weights]

    def forward(batch: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        hidden = np.maximum(0, batch @ weights[0] + weights[1])
        scores = hidden @ weights[2] + weights[3]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return hidden, odds / odds.sum(axis=1, keepdims=True)

    for epoch in range(1, args.epochs + 1):
        for rows in np.array_split(random.permutation(split), max(1, split // args.batch_size)):
            hidden, predicted = forward(inputs[rows])
            error = (predicted - np.eye(classes)[labels[rows]]) / len(rows)
            back = (error @ weights[2].T) * (hidden > 0)
            gradients = [inputs[rows].T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
            for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                velocity[:] = args.momentum * velocity + (np.sign(gradient) if args.optimizer == "sign" else gradient)
                weight -= args.lr * velocity
        time.sleep(args.pause)
        accuracy = float(np.mean(forward(inputs[split:])[1].argmax(axis=1) == labels[split:]))
        farm.log({"epoch": epoch, "accuracy": accuracy, "weights": sum(weight.size for weight in weights)})


if __name__ == "__main__":
    main()
