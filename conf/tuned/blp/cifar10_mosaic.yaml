# @package _global_
# Source: split=val of the quick protocol, seed 100. The learning rate is the data set's.
optimizer: muon
schedule: linear
