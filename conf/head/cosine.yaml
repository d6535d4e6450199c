kind: cosine
temperature: 0.1  # divides the cosines
allowed:
  kind: [cosine]
  temperature: {above: 0}
