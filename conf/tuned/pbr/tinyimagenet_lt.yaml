# @package _global_
# Source: starting values of our reconstruction, with no search. The paper's are not confirmed.
lr: 0.03
