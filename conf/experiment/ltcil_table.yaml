# @package _global_
# Long-tailed CIFAR-100 from scratch, ordered and shuffled, with five or ten later tasks.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar100_lt
      protocol: ltcil
      dataset.order: ordered,shuffled
      dataset.tasks: B50-C10,B50-C5
      strategy: lucir,lucir_lws,podnet,podnet_lws,bic,wa,der_expand,dgr
