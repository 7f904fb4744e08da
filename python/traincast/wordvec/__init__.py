"""The trainers of `traincast bench wordvec` that are not programs of their own."""
