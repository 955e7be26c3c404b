"""The methods in slow float64 NumPy, straight from the equations. Nothing here uses dospa."""

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.special import softmax


def rows(x, bias=0.1, normalize=True):
    x = np.asarray(x, float)
    if normalize:
        norm = np.linalg.norm(x, axis=1, keepdims=True)
        x = x / np.where(norm > 0, norm, 1)
    return np.column_stack([x, np.full(len(x), bias)])


def linear_step(w, z, y, variant="pa", c=1.0):
    loss, size = max(0, 1 - y * w @ z), z @ z
    if size == 0:
        return w
    alpha = {"pa": loss / size, "pa1": min(c, loss / size), "pa2": loss / (size + 1 / (2 * c))}
    return w + alpha[variant] * y * z


def dos_score(factors, z):
    return np.sum((z @ factors[0].T) ** 2, axis=-1) - np.sum((z @ factors[1].T) ** 2, axis=-1)


def dos_step(factors, z, y, variant="pa", c=1.0, rate=None, goal=1):
    size = z @ z
    if y * dos_score(factors, z) >= goal or size == 0:
        return factors
    U, V = factors
    u, v = np.sum((U @ z) ** 2), np.sum((V @ z) ** 2)
    gradient = 2 * y * np.stack([np.outer(U @ z, z), -np.outer(V @ z, z)])  # of the margin
    if variant == "sgd":
        return factors + rate / (2 * size) * gradient
    if variant == "polyak":
        step = min((goal - y * (u - v)) / np.sum(gradient**2), 1 / (2 * size))
        return factors + (rate or 1) * step * gradient
    if variant == "flow":  # dU/dt = y·U·zzᵀ/‖z‖², and V the other way

        def flowed(t):
            motion = t * y * np.outer(z, z) / size
            return np.stack([U @ expm(motion), V @ expm(-motion)])

        return flowed(brentq(lambda t: y * dos_score(flowed(t), z) - goal, 0, 20))
    kappa = 1 / (4 * c * size) if variant == "pa2" else 0

    def slack(alpha):
        return y * (u / (1 - y * alpha) ** 2 - v / (1 + y * alpha) ** 2) - goal + kappa * alpha

    alpha = brentq(slack, 0, 1 - 1e-14, xtol=1e-15)
    if variant == "pa1":
        alpha = min(alpha, 2 * c * size)
    return np.stack(
        [
            U + alpha / (y - alpha) * np.outer(U @ z, z) / size,
            V - alpha / (y + alpha) * np.outer(V @ z, z) / size,
        ]
    )


def regression_step(model, z, target, epsilon, variant="pa", c=1.0, rate=None):
    """Towards the nearer edge of the band `target ± ε`."""
    residual = target - (model @ z if model.ndim == 1 else dos_score(model, z))
    loss, y = max(0, abs(residual) - epsilon), np.sign(residual)
    if model.ndim > 1:
        return dos_step(model, z, y, variant, c, rate, goal=y * target - epsilon) if loss else model
    tau = {"pa": loss / (z @ z), "pa1": min(c, loss / (z @ z)), "pa2": loss / (z @ z + 1 / (2 * c))}
    return model + y * tau[variant] * z


def standardised(y):
    """Each target by the mean and the deviation of the targets up to it."""
    return np.array(
        [(y[k] - np.mean(y[: k + 1])) / (np.std(y[: k + 1]) or 1) for k in range(len(y))]
    )


def joint_step(model, z, label, variant="pa", c=1.0, rate=None):
    """The model after one example, and the margin before it. Its first axis runs over classes."""
    found, model = scores(model, z[None])[0], model.copy()
    rival = np.where(np.arange(len(found)) == label, -np.inf, found).argmax()
    if variant == "softmax":
        gradient = np.eye(len(found))[label] - softmax(found)
        for k in np.flatnonzero(np.abs(gradient) >= 1e-3):
            for factor, sign in zip(model[k], (1, -1), strict=True):
                factor += sign * rate * gradient[k] * np.outer(factor @ z, z) / (z @ z)
    elif model.ndim == 2:  # one binary step on the two classes' weights, side by side
        both = linear_step(np.hstack(model[[label, rival]]), np.append(z, -z), 1, variant, c)
        model[[label, rival]] = both.reshape(2, -1)
    else:
        (U, V), (rival_U, rival_V) = model[label], model[rival]
        sides = np.stack([np.vstack([U, rival_V]), np.vstack([V, rival_U])])
        moved = dos_step(sides, z, 1, variant, c, rate).reshape(4, *U.shape)
        U[:], rival_V[:], V[:], rival_U[:] = moved
    return model, found[label] - found[rival]


def iterates(start, Z, Y, **options):
    """The model after each example, and the margin before it."""
    is_linear = start.ndim == 1
    model, models, margins = np.asarray(start, float), [], []
    for z, y in zip(Z, Y, strict=True):
        margins.append(y * (model @ z if is_linear else dos_score(model, z)))
        model = (linear_step if is_linear else dos_step)(model, z, y, **options)
        models.append(model)
    return np.array(models), np.array(margins)


def perceptron(w, Z, Y):
    """Like the next two, yields each example's margin, and the model after it."""
    for z, y in zip(Z, Y, strict=True):
        margin = y * w @ z
        w = w + y * z * (margin <= 0)
        yield margin, w


def arow(w, Z, Y, r):
    variance = np.ones(len(w))
    for z, y in zip(Z, Y, strict=True):
        if (margin := y * w @ z) < 1:
            beta = 1 / (z @ (variance * z) + r)
            w = w + (1 - margin) * beta * y * variance * z
            variance = variance - beta * (variance * z) ** 2
        yield margin, w


def fm_score(model, z):
    w, V, x = model[0], model[1:, :-1], z[:-1]
    return w @ z + x @ np.triu(V.T @ V, 1) @ x


def fm(model, Z, Y, rate, epsilon=None):
    squares = np.zeros(model.shape)
    for z, target in zip(Z, Y, strict=True):
        score = fm_score(model, z)
        y, margin = (target if epsilon is None else np.sign(target - score)), target * score
        if margin < 1 if epsilon is None else abs(target - score) > epsilon:
            gradient, x = np.zeros(model.shape), z[:-1]
            gradient[0] = z
            gradient[1:, :-1] = model[1:, :-1] @ (np.outer(x, x) - np.diag(x * x))
            squares += gradient**2
            model = model + rate * y * gradient / np.sqrt(squares + 1e-12)
        yield margin, model


def fourier_rows(Z, frequencies):
    angles = Z[:, :-1] @ frequencies[:, :-1].T
    mapped = np.column_stack([np.cos(angles), np.sin(angles)]) / np.sqrt(len(frequencies))
    return np.column_stack([mapped, Z[:, -1]])


def scores(weights, Z):
    """(example, pair), for linear or DoS weights."""
    weights = np.asarray(weights, float)
    products = np.tensordot(Z, weights, (1, -1))
    if weights.ndim == 2:
        return products
    energies = np.sum(products**2, axis=-1)
    return energies[..., 0] - energies[..., 1]


def vote(pair_scores, pairs):
    votes, confidence = np.zeros((2, len(pair_scores), np.max(pairs) + 1))
    for s, (i, j) in zip(pair_scores.T, pairs, strict=True):
        votes[:, i] += s >= 0
        votes[:, j] += s < 0
        confidence[:, i] += s / (1 + abs(s))
        confidence[:, j] -= s / (1 + abs(s))
    return np.where(votes == votes.max(axis=1, keepdims=True), confidence, -np.inf).argmax(axis=1)


def builtin_tangents(digit):
    framed = np.pad(digit.reshape(28, 28).astype(float), 1)
    across, down = (framed[:, 2:] - framed[:, :-2]) / 2, (framed[2:] - framed[:-2]) / 2
    horizontal = (across[:-2] + 4 * across[1:-1] + across[2:]) / 6
    vertical = (down[:, :-2] + 4 * down[:, 1:-1] + down[:, 2:]) / 6
    return horizontal.ravel(), vertical.ravel()


def infimnist(index, digits, fields):
    digit = digits[(index - 10_000) % 60_000]
    k1 = (index * 131071) % 2**32 % 1521
    k2 = (k1 + 1 + 2 * index) % 1522
    horizontal, vertical = builtin_tangents(digit)
    c = np.clip(digit - (fields[k1] * horizontal - fields[k2] * vertical), 0, 255)
    for move in ["u", "d", "l", "r", "ul", "ur", "dl", "dr", ""][k1 % 9]:
        shift = {"u": 28, "d": -28, "l": 1, "r": -1}[move]
        c = np.pad(c, 28)[28 + shift : 28 + shift + 784].copy()
        if move in "lr":
            c["lr".index(move) :: 28] = 0
    return c
