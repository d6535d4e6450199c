_target_: rcl.strategies.ranpac.RanPAC
supports:
  single_label: [none]
  multi_label: [none]
traits: {own_head: true, steps: false, continues: true}
features: 4096  # of the random projection. The Gram matrix takes 4 x features^2 bytes
ridge: 3.0  # times the Gram matrix's mean eigenvalue
allowed:
  features: {at_least: 1, at_most: 20000}
  ridge: {above: 0}
