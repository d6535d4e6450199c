# @package _global_
schedule: step
