# @package _global_
schedule: cosine
