"""Contracts over the reference, and the prover that has CrossHair confirm them and the model's."""
