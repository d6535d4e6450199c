# @package _global_
defaults:
  - folder
  - _self_

dataset:
  _target_: rcl.data.own.stream.table
  traits:
    reads: table
  overlap: true  # false: a multi-label image joins one of its tasks, and not all
  scored: all  # with_seen_class: a multi-label test image counts once one of its classes has come
  encoding: utf-8
  image_root: null  # where the paths start. null: the table's folder
  # A column is found by its usual names when null, and not used when none.
  image_column: null
  label_column: null
  class_columns: null  # a list, instead of a label column
  split_column: null
  task_column: null
  domain_column: null
  group_column: null
  label_type: auto  # or single_label, or multi_label
  label_separator: null  # null: | or ;. The word space means a space
  no_label: No Finding  # among joined labels, the word for none of them
  blank: unknown  # in a class's own column; or negative
  uncertain: unknown  # -1 there; or negative, or positive
