"""Folds, cross-validation, criteria, and the rules that choose a fit."""
