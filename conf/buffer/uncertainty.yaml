_target_: rcl.buffers.uncertainty.Uncertainty
rank: certainty  # the least mutual information first. uncertainty: the most, lower on split=val
coin: paper  # which published form of the reservoir's coin
draws: 10  # Monte Carlo dropout draws
dropout: 0.2
dropout_in: feature  # the pooled one, or after each of the backbone's stages
rank_within: class  # or task: one ranking for all its classes, which scored lower on split=val
keep_best: false  # true: a task never overwrites its own images, so its best-ranked ones stay
allowed:
  rank: [uncertainty, certainty, random]
  rank_within: [task, class]
  dropout_in: [feature, backbone]
  coin: [paper, supplement]
  draws: {at_least: 2, at_most: 1000}
  dropout: {above: 0, below: 1}
