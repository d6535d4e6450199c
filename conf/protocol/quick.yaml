# @package _global_
# Each data set's changes are in quick/. One with no file there is quick already.
protocol: quick
