# Each row of the manual's table, with where rcl departs from the reference. A row without a record
# in tests/fixtures/references has not been compared.
rclp: >-
  New images and exemplars share one pass, unless `strategy.passes=separate`. The distillation has a
  gradient, which the authors' lacks, so that term is not compared. The teacher does not freeze the
  student's BatchNorm. An inferred label never replaces an observed one.
pseudo_label:
lwf_replay:
joint:
finetune_multi_label:
er_multi_label:
der_multi_label: An output that was untrained when it was stored counts as absent or hidden. The authors replay its random value.
lwf_multi_label:
finetune:
oewc: The Fisher information is estimated in eval mode and without augmentation.
si:
lwf: The targets see normalised images, which Mammoth's do not. The warm-up has no augmentation.
pnn: An adapter is two 1x1 convolutions, as in the paper. Mammoth's is a whole residual stage.
er:
gem: The buffer is divided by tasks, and not by classes.
agem: The buffer holds each task's latest images. Mammoth stores one batch of each task.
agem_r: Replay sees normalised images, which Mammoth's does not.
icarl: The class means leave out the mirror images.
fdr: The stored outputs are computed in eval mode.
gss: Exemplars are replaced by the scores from before the batch. That choice is random, and is not compared.
hal: >-
  Anchors are learned against two sets of weights, as in the paper. In Mammoth the two share their
  memory, so their terms cancel. The anchors stay valid pixels, and out of BatchNorm's statistics.
  The mean feature comes from the step's own pass, and goes on across tasks.
der:
derpp:
er_ace: >-
  A class that is absent from the batch is masked, as in the paper. Mammoth never masks the highest
  class seen. It also adds 0.00001 to each length, which is the gap.
cls_er: The two averages include BatchNorm's statistics.
pbr: It has no public code. [rcl's is a reconstruction](methods.md#pbr).
lucir:
lucir_lws: &lws >-
  The multipliers start from 1 in each task, at a tenth of the rate from the first step on. The
  second stage leaves the head's scale alone, and its rate falls with each step.
podnet:
podnet_lws: *lws
bic: A class keeps one image to train on, where the reference would refuse it.
wa:
der_expand: The head's weights for a new backbone start at 0.
dgr:
l2p: >-
  In prediction, each image chooses its own prompts, and the batch does not vote. A tied vote goes
  to the lower index. The prompts get no position embedding. The head starts at 0.
dualprompt: >-
  In prediction, each image chooses its own expert among the tasks so far. LAMDA-PILOT reshapes the
  batch's prefixes where it should permute them, which mixes keys with values. The head starts at 0.
coda_prompt: The rate falls along half a cosine, and not along a quarter. The last, partial batch is kept. The head starts at 0.
inflora: The rate falls along half a cosine, and not along a quarter. The head starts at 0.
slca: The head starts at 0.
fecam: The pseudo-inverse is taken in double precision, without its direction of no variance.
ranpac_adapter: It has adapters on every data set, where the paper has SSF for ImageNet-R. The ridge is searched on at most 5,000 images.
ranpac: This is rcl's own variant. It has no adaptation, and its classes weigh the same and share one covariance.
air:
ncm: Each feature is normalised before the mean is taken.
l3a: The first task's loss is a mean and not a sum, and its rate has no one-cycle schedule.
csc: >-
  All layers train in every task, as in the paper. The authors build Adam once, so it never gets the
  layers that grow, and they leave BatchNorm in eval mode after the first test.
csc_as_published: That is `strategy.frozen_after_first=true keep_optimizer=true`. The old classes keep their biases, which the authors' code draws anew.
prs: >-
  A task's images are offered once, when it ends. Only a class in excess loses an image, where the
  authors draw from all classes.
resnet18: This is the network, over one step.
resnet32: This is the network with LUCIR's last block, over one step.
resnet32_podnet: This is the network, over one step.
