# The settings under which a run counts as the paper's own cell. Later entries win: data set, method,
# method/data set, method/data set/buffer size. They never follow a change in conf/.
cifar10_lt: {epochs: 50, batch_size: 32, optimizer: sgd, momentum: 0, schedule: constant, augmentation: crop_flip, dataset.tasks: 5, dataset.order: ordered, dataset.head_size: 5000, backbone.architecture: resnet18, backbone.width: 64, backbone.name: resnet18}
cifar100_lt: {epochs: 50, batch_size: 32, optimizer: sgd, momentum: 0, schedule: constant, augmentation: crop_flip, dataset.tasks: 5, dataset.order: ordered, dataset.head_size: 500, backbone.architecture: resnet18, backbone.width: 64, backbone.name: resnet18}
tinyimagenet_lt: {epochs: 100, batch_size: 32, optimizer: sgd, momentum: 0, schedule: constant, augmentation: crop_flip, dataset.tasks: 10, dataset.order: ordered, dataset.head_size: 500, backbone.architecture: resnet18, backbone.width: 64, backbone.name: resnet18}
chest_xray: {lr: 0.0005, batch_size: 48, optimizer: adam, momentum: 0, weight_decay: 0, augmentation: flip_rotate, keep_optimizer: true, dataset.image_size: 256, dataset.partial: false, dataset.one_per_patient: true, dataset.official_test: false, dataset.keep_normal: false, dataset.uncertain: negative, dataset.nih_batch_share: 0.66, loss.name: bce, backbone.architecture: timm, backbone.model: densenet121.tv_in1k, backbone.pretrained: true, backbone.frozen: false, backbone.name: densenet121}
oewc: {lr: 0.03, weight_decay: 0, strategy.strength: 10, strategy.gamma: 1, buffer.name: none, loss.name: ce}
si: {lr: 0.03, weight_decay: 0, strategy.c: 0.5, strategy.xi: 1, buffer.name: none, loss.name: ce}
lwf: {buffer.name: none}
lwf/cifar10_lt: {lr: 0.01, weight_decay: 0.0005, strategy.alpha: 3, strategy.temperature: 2, loss.name: ce}
lwf/cifar100_lt: {lr: 0.03, weight_decay: 0.0005, strategy.alpha: 3, strategy.temperature: 2, loss.name: ce}
lwf/chest_xray: {epochs: 10, schedule: constant, strategy.alpha: 2, strategy.temperature: 1, buffer.size: 0}
pnn: {lr: 0.03, weight_decay: 0, buffer.name: none, loss.name: ce}
er: {}
er/cifar10_lt: {lr: 0.1, replay_batch_size: 32, weight_decay: 0, strategy.hidden: masked, buffer.once: false, buffer.name: reservoir, loss.name: ce}
er/cifar100_lt: {lr: 0.1, replay_batch_size: 32, weight_decay: 0, strategy.hidden: masked, buffer.once: false, buffer.name: reservoir, loss.name: ce}
er/tinyimagenet_lt: {replay_batch_size: 32, weight_decay: 0, strategy.hidden: masked, buffer.once: false, buffer.name: reservoir, loss.name: ce}
er/tinyimagenet_lt/50: {lr: 0.1}
er/tinyimagenet_lt/200: {lr: 0.1}
er/tinyimagenet_lt/500: {lr: 0.03}
er/tinyimagenet_lt/1000: {lr: 0.03}
er/chest_xray: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.hidden: negative, buffer.size: 0.03, buffer.name: task_balanced}
gem: {lr: 0.03, weight_decay: 0, strategy.gamma: 0.5, buffer.name: ring, loss.name: ce}
agem: {replay_batch_size: 32, weight_decay: 0, strategy.reference: earlier_tasks, buffer.name: ring, loss.name: ce}
agem/cifar10_lt: {lr: 0.03}
agem/cifar100_lt: {lr: 0.03}
agem/tinyimagenet_lt: {lr: 0.01}
agem_r: {replay_batch_size: 32, weight_decay: 0, strategy.reference: whole_buffer, buffer.once: false, buffer.name: reservoir, loss.name: ce}
agem_r/cifar10_lt: {lr: 0.03}
agem_r/cifar100_lt: {lr: 0.03}
agem_r/tinyimagenet_lt: {lr: 0.01}
icarl: {weight_decay: 2.0e-05, buffer.name: herding, loss.name: bce}
icarl/cifar10_lt: {lr: 0.1}
icarl/cifar100_lt: {lr: 0.3}
icarl/tinyimagenet_lt: {lr: 0.03}
fdr: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, buffer.name: task_balanced, loss.name: ce}
gss: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.hidden: masked, buffer.comparisons: 32, buffer.name: gradient, loss.name: ce}
hal: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.gamma: 0.1, strategy.anchor_steps: 100, buffer.name: ring, loss.name: ce}
hal/cifar10_lt/200: {strategy.strength: 0.2, strategy.beta: 0.5}
hal/cifar10_lt/500: {strategy.strength: 0.1, strategy.beta: 0.3}
hal/cifar100_lt/200: {strategy.strength: 0.2, strategy.beta: 0.5}
hal/cifar100_lt/500: {strategy.strength: 0.1, strategy.beta: 0.3}
der: {}
der/cifar10_lt: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.alpha: 0.3, buffer.once: false, buffer.name: reservoir, loss.name: ce}
der/cifar100_lt: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.alpha: 0.3, buffer.once: false, buffer.name: reservoir, loss.name: ce}
der/tinyimagenet_lt: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.alpha: 0.1, buffer.once: false, buffer.name: reservoir, loss.name: ce}
der/chest_xray: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.alpha: 1, strategy.hidden: negative, buffer.size: 0.03, buffer.name: task_balanced}
derpp: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, buffer.once: false, buffer.name: reservoir, loss.name: ce}
derpp/cifar10_lt: {strategy.beta: 0.5}
derpp/cifar10_lt/200: {strategy.alpha: 0.1}
derpp/cifar10_lt/500: {strategy.alpha: 0.2}
derpp/cifar100_lt: {strategy.alpha: 0.1, strategy.beta: 0.5}
derpp/tinyimagenet_lt/50: {strategy.alpha: 0.1, strategy.beta: 1}
derpp/tinyimagenet_lt/200: {strategy.alpha: 0.1, strategy.beta: 1}
derpp/tinyimagenet_lt/500: {strategy.alpha: 0.2, strategy.beta: 0.5}
derpp/tinyimagenet_lt/1000: {strategy.alpha: 0.2, strategy.beta: 0.5}
pbr: {lr: 0.03, replay_batch_size: 32, weight_decay: 0, strategy.classifier: cosine, strategy.tau1: 0.1, strategy.tau2: 2, strategy.alpha: 1, strategy.beta: 0.1, buffer.rank: certainty, buffer.coin: paper, buffer.draws: 10, buffer.dropout: 0.2, buffer.dropout_in: feature, buffer.rank_within: class, buffer.name: uncertainty, loss.name: ce}
joint: {epochs: 64, schedule: plateau, buffer.size: 0, buffer.name: none}
finetune: {epochs: 10, schedule: constant, strategy.hidden: negative, buffer.size: 0, buffer.name: none}
lwf_replay: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.hidden: negative, strategy.alpha: 2, buffer.size: 0.03, buffer.name: task_balanced}
pseudo_label: {epochs: 10, schedule: constant, buffer.size: 0, buffer.name: none}
rclp_no_backward: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.forward_step: true, strategy.backward_step: false, strategy.mask: true, strategy.distill: true, strategy.distill_weight: 1, strategy.passes: shared, buffer.size: 0.03, buffer.name: task_balanced}
rclp_no_forward: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.forward_step: false, strategy.backward_step: true, strategy.mask: true, strategy.distill: true, strategy.distill_weight: 1, strategy.passes: shared, buffer.size: 0.03, buffer.name: task_balanced}
rclp_no_mask: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.forward_step: true, strategy.backward_step: true, strategy.mask: false, strategy.distill: true, strategy.distill_weight: 1, strategy.passes: shared, buffer.size: 0.03, buffer.name: task_balanced}
rclp_no_distill: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.forward_step: true, strategy.backward_step: true, strategy.mask: true, strategy.distill: false, strategy.distill_weight: 1, strategy.passes: shared, buffer.size: 0.03, buffer.name: task_balanced}
rclp: {epochs: 10, replay_batch_size: 48, schedule: constant, strategy.forward_step: true, strategy.backward_step: true, strategy.mask: true, strategy.distill: true, strategy.distill_weight: 1, strategy.passes: shared, buffer.size: 0.03, buffer.name: task_balanced}
