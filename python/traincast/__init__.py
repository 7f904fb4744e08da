"""Forecasts of the time, memory and cost of training a neural network."""
