"""Tests of hypotheses about trees and data. Each returns a `TestResult`."""
