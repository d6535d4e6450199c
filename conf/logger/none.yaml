# The run folder alone.
