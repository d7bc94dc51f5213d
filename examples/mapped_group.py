"""Three matrices, made in parallel and combined: a group of tasks that is mapped as a whole.

python mapped_group.py [POOL]
"""

import sys

import numpy

from gridnet.mapping import Mapper, task


@task(cost=lambda n, rounds: 4e-11 * rounds * n**3, output=lambda n, rounds: 8 * n * n)
def mix(n, rounds):
    """A Markov chain's transitions over 2**rounds steps."""
    matrix = numpy.random.default_rng(rounds).random((n, n))
    matrix /= matrix.sum(axis=1, keepdims=True)
    for _ in range(rounds):
        matrix = matrix @ matrix
    return matrix


@task(cost=lambda matrices: 4e-11 * len(matrices) * (matrices[0].nbytes / 8) ** 1.5, output=8)
def trace_of_product(matrices):
    return float(numpy.linalg.multi_dot(matrices).trace())


n = 600
with Mapper(*sys.argv[1:]) as mapper:
    with mapper.group() as group:
        matrices = [group.submit(mix, n, 4), group.submit(mix, n, 12)]
        if n < 1000:
            matrices.append(group.submit(mix, n, 8))
        trace = group.submit(trace_of_product, matrices)  # the matrices never come home
    print(group.plan)
    print(f"trace: {trace.result():.6f}")
