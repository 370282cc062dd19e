"""The eigenvectors of a kernel matrix that hold most entropy, without finding all the others."""

import numpy as np

from furnacewatch.models.arrays import Floats

_MOST_STEPS, _CHECK_EVERY = 200, 10
_TOLERANCE = 1e-5
_JITTER = 1e-3  # on the diagonal; it parts the equal eigenvalues of clusters that are copies


def entropic_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats] | None:
    """Rising eigenvalues and their vectors, or None if the `count` best do not settle soon.

    A vector's entropy grows with its sum, so Lanczos's iteration from a vector of ones meets the
    wanted ones first. The others that it returns are rough.
    """
    size = len(matrix)
    jitter = _JITTER * np.random.default_rng(0).random(size)
    basis, small = np.empty((_MOST_STEPS + 1, size)), np.zeros((_MOST_STEPS + 1,) * 2)
    basis[0] = size**-0.5
    for step in range(1, min(_MOST_STEPS, size // 3) + 1):
        known = basis[:step]
        rest = matrix @ known[-1] + jitter * known[-1]
        small[step - 1, step - 1] = known[-1] @ rest
        for _ in range(2):  # once leaves too much rounding
            rest -= (known @ rest) @ known
        length = small[step, step - 1] = np.linalg.norm(rest)
        basis[step] = rest / length
        if step % _CHECK_EVERY == 0 and step > count:
            values, vectors = np.linalg.eigh(small[:step, :step])
            best = np.argsort(-values * vectors[0] ** 2)[:count]
            if (length * np.abs(vectors[-1, best]) < _TOLERANCE * values[best]).all():
                return values, known.T @ vectors
    return None
