"""Turns a PyTorch module into traincast's operator graph. docs/models.md describes the result.

A change to what is recorded must raise TRACER_REVISION in src/external/tracer.c, which empties users' caches.
"""
