# @package _global_
# PASCAL VOC and MS-COCO, each in its two usual splits.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: voc,coco
      dataset.tasks: equal,half
      strategy: joint,finetune,prs,csc,l3a,rclp,blp,bda
      backbone: tresnet_m
