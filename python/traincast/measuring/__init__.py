"""Trains jobs for `traincast measure`. The library runs `worker` in a process of its own."""
