# @package _global_
# Every strategy on the long-tailed digits, over five seeds.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: digits_lt
      strategy: finetune,oewc,si,lwf,pnn,er,gem,agem,agem_r,icarl,fdr,gss,hal,der,derpp,er_ace,cls_er,rclp,pbr,blp,joint
      seed: 0,1,2,3,4
