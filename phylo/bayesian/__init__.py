"""Posterior samples of trees and models, predictive checks and character histories."""
