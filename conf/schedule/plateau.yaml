# @package _global_
schedule: plateau
