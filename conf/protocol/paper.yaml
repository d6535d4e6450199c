# @package _global_
# The full recipe, as each data set's own file gives it.
protocol: paper
