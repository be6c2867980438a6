"""A hidden Markov chain whose states may last a typical time, and courses drawn from it."""

from typing import NamedTuple, Self

import numpy as np

from rtw_tasks.arrays import Array

AGAIN = 0.1
"""How often the last phase leads back to the first. Without that, a very long stay would be cut into pieces."""


class Chain(NamedTuple):
    """Each state is a row of phases, which a course passes through in order.

    With one phase, a single step is the likeliest stay in a state, however long stays are on average. With several,
    stays gather around that average.
    """

    state_of: Array
    """For each phase."""
    initial: Array
    transitions: Array
    """(from phase, to phase)."""

    @classmethod
    def in_phases(cls, initial: Array, transitions: Array, n_phases: Array) -> Self:
        """From a chain of states. Each state keeps its mean stay, and how often each other state follows it."""
        leaving = 1 - transitions.diagonal()
        n_phases = np.clip((1 - AGAIN) / leaving, 1, n_phases).astype(int)  # Each phase takes at least a step.
        again = np.where(n_phases > 1, AGAIN, 0)
        advancing = n_phases * leaving / (1 - again)
        state_of = np.repeat(np.arange(len(n_phases)), n_phases)
        last = n_phases.cumsum() - 1
        first = last - n_phases + 1

        onward = np.diag(advancing[state_of][:-1], k=1)
        onward[last] = 0
        onward[np.ix_(last, first)] = n_phases[:, None] * transitions
        onward[last, first] = again * advancing
        staying = np.diag(1 - advancing[state_of])
        return cls(state_of, (initial / n_phases)[state_of], onward + staying)

    def draw(self, likelihoods: Array, count: int) -> Array:
        """(steps, states) -> (count, steps) states: filtered forwards, and then sampled backwards."""
        beliefs, expected = likelihoods.astype(np.float32)[:, self.state_of], self.initial
        for belief in beliefs:
            belief *= expected
            belief /= belief.sum()
            expected = belief @ self.transitions
        rng, courses = np.random.default_rng(0), np.empty((len(beliefs), count), np.int16)
        into, onward = self.transitions.T.copy(), np.ones((count, len(self.initial)))
        for step in reversed(range(len(beliefs))):
            cumulative = (beliefs[step] * onward).cumsum(1)
            phases = (cumulative < rng.random((count, 1)) * cumulative[:, -1:]).sum(1)
            courses[step], onward = self.state_of[phases], into[phases]
        return courses.T
