# The first buffer that the strategy lists for the stream's label type.
