# @package _global_
# Liu et al. (2022), Long-Tailed Class Incremental Learning. Its recipe is in ltcil/.
protocol: ltcil
