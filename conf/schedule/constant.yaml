# @package _global_
schedule: constant
