# @package _global_
schedule: linear
