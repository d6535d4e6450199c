"""One replay storage, and the policies that decide what enters it."""
