# The strategy's own, which is linear unless it says otherwise.
