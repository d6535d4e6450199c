_target_: rcl.buffers.uncertainty.Uncertainty
rank: uncertainty  # the order in which a task's images are stored
coin: paper  # which published form of the reservoir's coin
draws: 10  # Monte Carlo dropout draws
dropout: 0.2  # on the pooled feature
allowed:
  rank: [uncertainty, random]
  coin: [paper, supplement]
  draws: {at_least: 2, at_most: 1000}
  dropout: {above: 0, below: 1}
