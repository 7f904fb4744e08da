"""Runs a training script on a stand-in GPU, and writes down the operators and allocations of a steady step.

`supervisor` confines a process (`sandbox`, `shadow`, `trackers`) in which `runner` starts the script. There
`cuda`, `dispatch` and `kernels` stand in for the device, `tape` and `steps` watch, and `document` writes what
src/model/recording reads. Nothing here knows what an operator costs.
"""
