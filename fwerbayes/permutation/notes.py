"""Sentences for the summary of a permutation run."""

from collections.abc import Sequence

from fwerbayes.permutation.settings import Settings
from fwerbayes.resampling import Draws, GivenShuffles


def shuffle_note(draws: Draws, description: str, names: Sequence[str]) -> str:
    """`names` are the contrasts that these shuffles serve, if others have their own."""
    whose = f" for {', '.join(names)}" if names else ""
    if isinstance(draws.scheme, GivenShuffles):
        return f"Null{whose}: {draws.count:,} {description}."
    if draws.exhaustive:
        return f"Null{whose}: all {draws.count:,} distinct {description}."
    return f"Null{whose}: {draws.count:,} random {description} (seed {draws.seed})."


def hopeless_note(least_p: float, exhaustive: bool, names: Sequence[str]) -> str:
    whose = f" for {', '.join(names)}" if names else ""
    return (
        f"Nothing can be significant{whose}: with so few {'distinct ' * exhaustive}shuffles, "
        f"the smallest possible p is {least_p:.3g}."
    )


def method_notes(settings: Settings, n_contrasts: int, as_z: bool) -> list[str]:
    notes = []
    if n_contrasts > 1 and settings.family == "all":
        notes.append(f"Corrected over all {n_contrasts} contrasts{', compared as z' * as_z}.")
    elif n_contrasts > 1:
        notes.append("Corrected within each contrast.")
    if settings.variance_smoothing:
        notes.append(
            "The statistic is pseudo-t: the variance was smoothed with a sigma of "
            f"{settings.variance_smoothing:g} mm."
        )
    return notes
